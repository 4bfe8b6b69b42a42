"""Training of every weight of a network, under a distribution strategy."""
