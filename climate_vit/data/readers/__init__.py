"""Finding files, opening them, and naming the fields that they hold."""
