"""The result cache: safe copies, invalidation, and single flight."""
