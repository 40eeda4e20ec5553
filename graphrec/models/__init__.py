"""Rankers, and the recipes that build them and their embeddings by name."""
