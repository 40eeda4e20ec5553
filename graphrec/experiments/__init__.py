"""Comparisons and studies of several models on the same held-out events."""
