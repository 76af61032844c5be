"""What a forecast starts from, beyond the user's own files: open analyses, and stand-ins."""
