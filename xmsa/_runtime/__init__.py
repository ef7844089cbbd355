"""Threads, memory, progress, tuning thresholds, and choosing and caching kernels."""
