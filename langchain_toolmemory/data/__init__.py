"""Work across all that is stored: pruning, erasing, dumps, imports and advice."""
