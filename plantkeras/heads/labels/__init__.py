"""The heads of disease labels."""
