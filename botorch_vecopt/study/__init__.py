"""Ask and tell. Units, names and validation live here."""
