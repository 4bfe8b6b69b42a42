"""The audit of a data set: duplicates, leaks and shortcuts."""
