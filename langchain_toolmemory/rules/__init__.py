"""Learns rules about a tool's arguments from its calls, and holds new calls against them."""
