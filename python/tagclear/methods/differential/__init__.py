"""The design matrix, the test and the segmentation of differential analysis."""
