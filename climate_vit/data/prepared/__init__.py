"""The array that training reads, with its audit and its statistics."""
