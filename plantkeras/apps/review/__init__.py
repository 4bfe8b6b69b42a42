"""The table, routes and page of `plantkeras review`."""
