"""The figure of one locus: its window, the tracks in that window, and their drawing."""
