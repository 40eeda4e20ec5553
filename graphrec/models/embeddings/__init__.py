"""Recipes for the built-in embeddings."""
