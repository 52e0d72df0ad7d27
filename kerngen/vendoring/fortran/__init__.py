"""The Fortran module, translated from the C header so that the two cannot drift apart."""
