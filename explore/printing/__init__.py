"""The commands' results, as text for people and as CSV."""
