"""Chooses among tools: a few look-alikes, or a catalogue of thousands."""
