"""External games: a user's file, an installed package's game, or one of OpenSpiel's.

Each is a few functions of a state (`loader`). Random games check those functions (`validation`) and
give the game a `manifest`, which is all that a plan or a report needs. Only playing the game runs
its code again, behind the usual kernels (`bridge`, `rules`).
"""
