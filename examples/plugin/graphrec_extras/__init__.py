"""An embedding, a central layer and a ranker, which graphrec finds through entry points."""
