"""Energy, cost and statistics. Nothing here is public: use `explore`."""

__all__: list[str] = []
