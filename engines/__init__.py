"""Games, search, networks and training. Nothing here is public: use `explore`."""

__all__: list[str] = []
