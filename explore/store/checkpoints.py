"""The old home of `load_model`."""

from explore.store.origins import load_model

__all__ = ["load_model"]
