"""Work that graphrec spreads over Ray."""
