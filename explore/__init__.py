"""az-explore: a design-space explorer and cost accountant for self-play game engines.

These names are the whole public API. Each is imported on first use, so that nothing pays for a
library that it does not need.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from explore.api.check import check, perft
    from explore.api.doctor import doctor
    from explore.api.forecast import forecast
    from explore.api.import_csv import import_csv
    from explore.api.init import init
    from explore.api.match import komi, match, tournament, uhp
    from explore.api.plan import plan
    from explore.api.play import play
    from explore.api.rate import rate
    from explore.api.replay import replay
    from explore.api.report import figures, front, report
    from explore.api.run import run
    from explore.api.status import export, status
    from explore.errors import InputError, SweepError
    from explore.space.reader import load_space

__all__ = [
    "InputError",
    "SweepError",
    "check",
    "doctor",
    "export",
    "figures",
    "forecast",
    "front",
    "import_csv",
    "init",
    "komi",
    "load_space",
    "match",
    "perft",
    "plan",
    "play",
    "rate",
    "replay",
    "report",
    "run",
    "status",
    "tournament",
    "uhp",
]

_MODULES = {
    "InputError": "errors",
    "SweepError": "errors",
    "check": "api.check",
    "doctor": "api.doctor",
    "export": "api.status",
    "figures": "api.report",
    "forecast": "api.forecast",
    "front": "api.report",
    "import_csv": "api.import_csv",
    "init": "api.init",
    "komi": "api.match",
    "load_space": "space.reader",
    "match": "api.match",
    "perft": "api.check",
    "plan": "api.plan",
    "play": "api.play",
    "rate": "api.rate",
    "replay": "api.replay",
    "report": "api.report",
    "run": "api.run",
    "status": "api.status",
    "tournament": "api.match",
    "uhp": "api.match",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'explore' has no attribute '{name}'")
    return getattr(import_module(f"explore.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
