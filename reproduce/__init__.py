"""Reproduction of the papers' comparisons, on a split without leakage."""
