"""Tree search, written once for every game."""
