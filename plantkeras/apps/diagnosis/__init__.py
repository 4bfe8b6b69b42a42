"""The diagnosis page: its static files, its advice table, and the offline app that `export --format web` writes."""
