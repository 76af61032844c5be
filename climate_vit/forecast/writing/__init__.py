"""The parts of writing a forecast that belong to one format or layout."""
