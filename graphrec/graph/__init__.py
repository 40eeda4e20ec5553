"""The item graph and how it is counted."""
