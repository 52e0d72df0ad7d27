"""One record for each vendor."""
