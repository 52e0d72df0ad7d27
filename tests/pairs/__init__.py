"""Every pair of features gives the right numbers, or is refused by name, as the table in docs/limits.md says."""
