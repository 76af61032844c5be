"""Rollouts in physical units, and forecast files. No Lightning here."""
