"""Scores, baselines and significance. No torch here."""
