"""Forecasts the cost of a whole space, from measurements or from what the space declares."""
