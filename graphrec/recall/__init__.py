"""Picking the best few items of a catalogue."""
