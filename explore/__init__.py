"""az-explore: a design-space explorer and cost accountant for self-play game engines.

These names are the whole public API. Each is imported on first use, so that nothing pays for a
library that it does not need.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from explore.checking import check
    from explore.checkup import doctor
    from explore.counting import perft
    from explore.errors import InputError, SweepError
    from explore.forecasting.command import forecast
    from explore.handicap import komi
    from explore.importing.command import import_csv
    from explore.parlour.command import play
    from explore.planning import plan
    from explore.playing import match, tournament, uhp
    from explore.rating import rate
    from explore.replaying.command import replay
    from explore.reporting import figures, front, report
    from explore.running import run
    from explore.space.reader import load_space
    from explore.starting import init
    from explore.studies import export, status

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
    "check": "checking",
    "doctor": "checkup",
    "export": "studies",
    "figures": "reporting",
    "forecast": "forecasting.command",
    "front": "reporting",
    "import_csv": "importing.command",
    "init": "starting",
    "komi": "handicap",
    "load_space": "space.reader",
    "match": "playing",
    "perft": "counting",
    "plan": "planning",
    "play": "parlour.command",
    "rate": "rating",
    "replay": "replaying.command",
    "report": "reporting",
    "run": "running",
    "status": "studies",
    "tournament": "playing",
    "uhp": "playing",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'explore' has no attribute '{name}'")
    return getattr(import_module(f"explore.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
