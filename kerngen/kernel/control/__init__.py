"""The step controllers."""
