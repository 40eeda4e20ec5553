"""Columns of features, turned into weighted tokens."""
