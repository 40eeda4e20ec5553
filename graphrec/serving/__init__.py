"""Using a trained model: recommending from Python, serving over HTTP, and exporting."""
