"""Solving least-squares problems."""
