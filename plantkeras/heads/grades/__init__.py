"""The head of severity grades."""
