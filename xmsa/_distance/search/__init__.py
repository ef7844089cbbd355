"""Finding nearest neighbours: screen fast, decide exactly."""
