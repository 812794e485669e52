"""Has moved to `explore.api.report`."""

from explore.api.report import load_study_data

__all__ = ["load_study_data"]
