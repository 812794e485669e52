"""Games, search, networks and training. Nothing here is public: use `explore`.

A worker hands a job (`jobs`) to `agents.execute_job`, and gets a stream of `events` back. Each
subpackage declares its settings in its `__init__`, which imports neither PyTorch nor Numba.
"""

__all__: list[str] = []
