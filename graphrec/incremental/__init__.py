"""Updating a saved model with later events, and removing users and items from it."""
