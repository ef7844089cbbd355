"""Where the distances between clusters come from."""
