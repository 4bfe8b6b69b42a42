"""Backbone embeddings: the extractors and their cache."""
