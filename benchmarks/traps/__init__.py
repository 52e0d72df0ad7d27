"""Random models with known answers, made of what solvers step over, stall on or lose below their tolerance."""
