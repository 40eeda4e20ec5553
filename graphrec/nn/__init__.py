"""Item embeddings as torch modules, and the sparse operations under them."""
