"""The one skip-gram trainer, behind item2vec, node2vec and siamese."""
