"""Complex models, and the real ones that kernels are made from."""
