"""Durable facts: what users tell agents, and what agents learn."""
