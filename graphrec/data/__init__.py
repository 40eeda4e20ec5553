"""Logs: reading, ids, splits, batches and simulation."""
