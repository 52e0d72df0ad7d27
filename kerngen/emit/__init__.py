"""From graphs and templates to C text. Nothing here knows the solver."""
