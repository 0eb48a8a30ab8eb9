"""Domain types and shared array routines: the genome, reads, regions, matrices, models and marks."""
