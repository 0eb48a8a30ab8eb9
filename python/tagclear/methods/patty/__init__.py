"""The PATTY method on arrays: computes window sums from reads, and scores from window sums."""
