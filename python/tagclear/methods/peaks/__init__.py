"""Background estimation and peak calling on arrays of per-bin counts."""
