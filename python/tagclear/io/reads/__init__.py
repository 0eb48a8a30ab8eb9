"""One reader for each format of sequencing reads."""
