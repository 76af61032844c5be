"""Running a model that maps inputs to outputs: downscaling, hourly output and projection."""
