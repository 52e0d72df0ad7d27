"""Minimises a loss from many starts at once."""
