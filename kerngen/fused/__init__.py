"""`elementwise`: formulas as one kernel."""
