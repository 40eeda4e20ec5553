"""Fast CPU paths for the central layers and for Adam."""
