"""The head of leaf and lesion masks."""
