"""What users hand over, checked and made plain: names, numbers and labels."""
