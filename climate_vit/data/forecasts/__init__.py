"""Forecasts as scoring and drawing take them, and other producers' files of them."""
