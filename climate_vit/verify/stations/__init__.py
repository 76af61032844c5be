"""Observations at stations: reading them, and scoring forecasts against them."""
