"""Training examples, negatives and windows."""
