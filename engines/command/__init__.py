"""The agent `command`: somebody else's trainer, run as a program that prints its results."""
