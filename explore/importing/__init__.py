"""Reads a CSV file of runs that were made elsewhere, for `explore import`.

`sheet` finds the table and what its columns mean, and `rows` makes trials of its cells.
"""
