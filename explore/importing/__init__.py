"""Reads a CSV file of runs that were made elsewhere, for `explore import`.

`sheet` finds the table and what its columns mean, `cells` parses the values, and `rows` checks the
results and groups them into trials.
"""
