"""The families of methods, and their coefficients."""
