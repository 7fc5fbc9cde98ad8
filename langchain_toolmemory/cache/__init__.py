"""The result cache: exact keys, safe copies, invalidation, single flight, and advice on where to use it."""
