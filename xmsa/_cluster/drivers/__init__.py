"""The algorithms that decide which clusters merge."""
