"""The split into train, val and test, which keeps related images and earlier training data apart."""
