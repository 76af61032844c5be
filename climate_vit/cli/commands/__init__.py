"""A module for each command: its `SUMMARY`, `add_arguments` and `run`.

Whatever is slow to import is imported inside `run`, so that --help answers at once.
"""
