"""Tests devices against known answers, for ``kerngen check``."""
