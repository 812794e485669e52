"""The compiled halves of the players that know the Voronoi game."""
