"""A trained model, and the folder that holds it."""
