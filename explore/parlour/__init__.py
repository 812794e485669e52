"""`play`: a page on loopback where people and agents play. All the rules stay on this side."""
