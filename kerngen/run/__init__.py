"""Solving: chunks, and the devices, executors and stores that they go to."""
