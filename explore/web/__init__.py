"""The page that `play` serves on loopback. All the rules stay on the server."""
