"""What the log teaches: statistics, kinds of failure, argument rules, guidelines and the choice of tool."""
