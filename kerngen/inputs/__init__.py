"""A solve's options and arrays, checked and cut into chunks."""
