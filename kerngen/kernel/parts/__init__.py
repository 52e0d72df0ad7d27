"""The features of a solver, each with its own template."""
