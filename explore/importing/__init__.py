"""Reads a table of runs that were made elsewhere, for `explore import`.

sheet, sources    a CSV file, a workbook, an Optuna database or Ray's folders → cells of text
formats           what other tools call their columns and states
headings          what a column's heading says that it holds
cells             the numbers, durations and values in a column
roles             which rows are one run, and which other columns are parameters or metrics
table             all of that, in order → trials, checkpoints and an objective
"""
