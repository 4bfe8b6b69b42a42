"""Survey tables for `predict` and `measure`: the user's rows with their results, and statistics for each group."""
