"""The trials of agents that learn nothing: their thinking is their design, and their cost."""
