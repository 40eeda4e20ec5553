"""Embeddings and platform adapters that graphrec finds through entry points."""
