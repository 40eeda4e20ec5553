"""Metrics on held-out events, and their uncertainty."""
