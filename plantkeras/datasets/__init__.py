"""The manifest of samples, its splits, and prepared records."""
