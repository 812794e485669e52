"""The host's energy from CodeCarbon's offline tracker."""

from measure.meter import CodeCarbonCounter

__all__ = ["CodeCarbonCounter"]
