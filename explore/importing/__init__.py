"""Turns a CSV file of runs made elsewhere into a study."""
