"""az-explore: a design-space explorer and cost accountant for self-play game engines.

These names are the whole public API. Each is imported on first use, so that nothing pays for a
library that it does not need.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from explore.api.check import check, perft
    from explore.api.doctor import doctor
    from explore.api.extrapolate import extrapolate
    from explore.api.forecast import forecast
    from explore.api.import_csv import import_csv
    from explore.api.init import init, init_from
    from explore.api.match import komi, match, tournament, uhp
    from explore.api.meter import meter, metered, stop_at
    from explore.api.model import export_model, load_model
    from explore.api.plan import plan
    from explore.api.play import play
    from explore.api.rate import rate
    from explore.api.replay import replay
    from explore.api.report import figures, front, report
    from explore.api.run import run
    from explore.api.status import export, status
    from explore.api.train import train
    from explore.errors import InputError, SweepError
    from explore.space.reader import load_space

__all__ = [
    "InputError",
    "SweepError",
    "check",
    "doctor",
    "export",
    "export_model",
    "extrapolate",
    "figures",
    "forecast",
    "front",
    "import_csv",
    "init",
    "init_from",
    "komi",
    "load_model",
    "load_space",
    "match",
    "meter",
    "metered",
    "perft",
    "plan",
    "play",
    "rate",
    "replay",
    "report",
    "run",
    "status",
    "stop_at",
    "tournament",
    "train",
    "uhp",
]

_NAMES_BY_MODULE = {
    "api.check": ["check", "perft"],
    "api.doctor": ["doctor"],
    "api.extrapolate": ["extrapolate"],
    "api.forecast": ["forecast"],
    "api.import_csv": ["import_csv"],
    "api.init": ["init", "init_from"],
    "api.match": ["komi", "match", "tournament", "uhp"],
    "api.meter": ["meter", "metered", "stop_at"],
    "api.model": ["export_model", "load_model"],
    "api.plan": ["plan"],
    "api.play": ["play"],
    "api.replay": ["replay"],
    "api.report": ["figures", "front", "report"],
    "api.rate": ["rate"],
    "api.run": ["run"],
    "api.status": ["export", "status"],
    "api.train": ["train"],
    "errors": ["InputError", "SweepError"],
    "space.reader": ["load_space"],
}


def __getattr__(name: str) -> Any:
    for module, names in _NAMES_BY_MODULE.items():
        if name in names:
            return getattr(import_module(f"explore.{module}"), name)
    raise AttributeError(f"module 'explore' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__
