"""ECMWF's open data: the newest analyses and forecasts, fetched field by field into the cache."""
