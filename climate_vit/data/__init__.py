"""From producers' files to canonical fields, and on to a prepared array. No torch here."""
