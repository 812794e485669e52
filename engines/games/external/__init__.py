"""Games that are not ours: a user's file, an installed package's, or OpenSpiel's.

Each is a few functions of a state (`functions.py`). A survey checks them and gives the game a
passport, which is all that a plan or a report needs. Only playing it runs its code again.
"""
