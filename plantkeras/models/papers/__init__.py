"""The networks of the three papers, and their baselines."""
