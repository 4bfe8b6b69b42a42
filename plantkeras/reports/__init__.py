"""Presentation of results: terminal text, HTML pages and SVG charts."""
