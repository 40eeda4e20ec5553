"""Rankers, retrievers and embeddings, and the recipes that build them by name."""
