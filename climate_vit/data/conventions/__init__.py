"""What producers' names, units and axes mean."""
