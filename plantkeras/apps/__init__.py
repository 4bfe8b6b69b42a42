"""The applications that run in a browser, and their servers."""
