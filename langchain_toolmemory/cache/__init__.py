"""The result cache: safe copies, invalidation, single flight, and advice on where to use it."""
