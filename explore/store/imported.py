"""The old home of `ImportedFrames`."""

from explore.store.frames import ImportedFrames

__all__ = ["ImportedFrames"]
