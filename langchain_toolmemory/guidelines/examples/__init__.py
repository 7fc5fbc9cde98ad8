"""Shows a model what has worked: past calls with their particulars masked, constant values, and names that exist."""
