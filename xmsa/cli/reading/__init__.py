"""From a file, as people save it, to numbers and their names."""
