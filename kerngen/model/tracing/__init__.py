"""Turns a Python right-hand side into formulas, by running it on values that record what is done to them."""
