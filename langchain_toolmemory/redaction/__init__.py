"""Finds secrets, and makes the bounded, masked previews that are all that we store of a value."""
