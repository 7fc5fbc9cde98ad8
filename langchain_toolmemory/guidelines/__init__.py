"""What a model is told, and who is told it."""
