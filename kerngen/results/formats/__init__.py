"""Solutions as labelled arrays, tables and files, and the way back."""
