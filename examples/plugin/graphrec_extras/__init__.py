"""An embedding, a central layer and three models, which graphrec finds through entry points."""
