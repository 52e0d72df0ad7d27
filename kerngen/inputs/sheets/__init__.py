"""Tables with a row for each trajectory, read as people save them."""
