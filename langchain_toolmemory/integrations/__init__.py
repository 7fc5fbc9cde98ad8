"""Adapters. Each translates between a framework and the engine, and decides nothing."""
