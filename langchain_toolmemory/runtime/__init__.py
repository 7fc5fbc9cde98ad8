"""Threads, forks and exit."""
