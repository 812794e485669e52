"""The agent that learns nothing, and picks each move by random games from where it leads."""
