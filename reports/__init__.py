"""Data frames in, summaries and figures out. Nothing here is public: use `explore`."""

__all__: list[str] = []
