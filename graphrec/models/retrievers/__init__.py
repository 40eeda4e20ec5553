"""Models that pick items out of the whole catalogue."""
