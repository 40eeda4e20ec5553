"""The HTTP server for a saved model."""
