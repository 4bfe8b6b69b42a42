"""Readers of directories and zip archives."""
