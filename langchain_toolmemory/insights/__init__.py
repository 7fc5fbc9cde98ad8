"""What the log tells an operator: statistics, alerts, impact and advice."""
