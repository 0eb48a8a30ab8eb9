"""The `correct-cells` workflow: bias removal, embedding and clustering of single cells."""
