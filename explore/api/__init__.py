"""The public functions, one for each command, in a module that is named for the command.

Close relatives share a module, as `_NAMES_BY_MODULE` in `explore/__init__.py` lists. Each
function checks its arguments and returns what the command prints with `--json`. Their docstrings
are the source of docs/reference.md.
"""
