"""Column scaling."""
