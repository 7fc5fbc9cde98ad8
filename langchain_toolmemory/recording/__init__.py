"""Turns calls into masked records, tells how each ended, and writes them to the log."""
