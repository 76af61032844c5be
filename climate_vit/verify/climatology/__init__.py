"""What is usual at each place, hour and day of the year: computed and cached, or from a file."""
