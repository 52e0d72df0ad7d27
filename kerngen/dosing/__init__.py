"""Dosing records in NONMEM's layout, solved as events and steady states."""
