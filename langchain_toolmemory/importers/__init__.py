"""Reads calls that were recorded elsewhere. A format is one file in `formats`."""
