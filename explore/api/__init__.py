"""The public functions, one for each command, in a module that is named for the command.

Close relatives share a module:

- `run.py` also has `rate`.
- `report.py` also has `front` and `figures`.
- `status.py` also has `export`.
- `match.py` also has `tournament`, `komi` and `uhp`.
- `check.py` also has `perft`.

Each function checks its arguments and returns what the command prints with `--json`. Their
docstrings are the source of docs/reference.md.
"""
