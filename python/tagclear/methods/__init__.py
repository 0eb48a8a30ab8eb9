"""Numerical methods: arrays in, arrays out."""
