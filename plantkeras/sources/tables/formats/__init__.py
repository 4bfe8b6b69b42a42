"""Parsers from table files and annotation exports to rows of text."""
