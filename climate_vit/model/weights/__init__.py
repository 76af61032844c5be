"""Weights in files: ours, published ones, and their transfer between networks."""
