"""The model of Tn5 bias at open sites.

`docs/methods.md` states its equations, and `estimate.estimate_bias` is the entry point.
"""
