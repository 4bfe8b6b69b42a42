"""Deduplication: finds duplicates, near-duplicates and repeated views, and puts each set in one group."""
