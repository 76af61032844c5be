"""Models by name, from the Hugging Face Hub into the cache."""
