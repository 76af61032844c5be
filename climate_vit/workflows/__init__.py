"""The sequence of each job, for the command line and Python alike."""
