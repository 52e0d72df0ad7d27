"""The solver, specialised to one model: its parts, its method, its step control and its buffers."""
