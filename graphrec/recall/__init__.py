"""Picking the best few items of a catalogue: top-k, filters, and nearest-neighbour indexes."""
