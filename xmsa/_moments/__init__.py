"""Means and centred cross-products."""
