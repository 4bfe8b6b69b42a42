"""Temperature scaling, the confidence threshold and out-of-distribution (OOD) detection."""
