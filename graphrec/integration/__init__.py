"""Putting graphrec's embeddings into other people's PyTorch models."""
