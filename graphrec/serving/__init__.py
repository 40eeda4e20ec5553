"""A trained model in use and on disk."""
