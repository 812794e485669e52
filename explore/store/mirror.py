"""The Optuna study that mirrors ours, for its samplers, plots and dashboard."""

from datetime import datetime

import optuna
import sqlalchemy as sa
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from engines.agents import AGENTS
from engines.games import GAMES
from engines.settings import Setting, Value, Values
from explore.errors import InputError
from explore.space.space import Space
from explore.store.database import BUSY_SECONDS, Database


class Mirror:
    def __init__(self, database: Database, space: Space, *, is_new: bool) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._storage = optuna.storages.RDBStorage(
            database.url.render_as_string(),
            engine_kwargs={"poolclass": sa.NullPool, "connect_args": {"timeout": BUSY_SECONDS}},
        )
        self._study = optuna.create_study(
            storage=self._storage, study_name=space.name, direction="maximize", load_if_exists=True
        )
        self._id = self._storage.get_study_id_from_name(space.name)
        if is_new and self._storage.get_n_trials(self._id):
            raise InputError(
                f"{database.path}: another program's Optuna study is named '{space.name}'; "
                "choose another name with --study"
            )
        known = AGENTS[space.agent].parameters(GAMES[space.game])
        self._distributions = {
            name: distribution
            for name, values in space.axes.items()
            if (distribution := _distribution(known[name], values))
        }

    def begin(self, design: Values, repeat: int) -> int:
        """Adds a running trial in one step, and returns its number."""
        params = {name: value for name, value in design.items() if name in self._distributions}
        texts = {name: str(value) for name, value in design.items() if name not in params}
        trial = optuna.trial.create_trial(
            state=TrialState.RUNNING,
            params=params,
            distributions={name: self._distributions[name] for name in params},
            user_attrs={"repeat": repeat, **texts},
        )
        trial.datetime_start = datetime.now()
        return self._storage.get_trial_number_from_id(
            self._storage.create_new_trial(self._id, trial)
        )

    def end(self, number: int, value: float | None) -> None:
        """Tells Optuna the objective's value, or with None that the trial failed."""
        state = TrialState.FAIL if value is None else TrialState.COMPLETE
        self._study.tell(number, value, state, skip_if_finished=True)

    def open_numbers(self) -> list[int]:
        return [trial.number for trial in self._study.get_trials(False, [TrialState.RUNNING])]


def _distribution(declaration: Setting, values: list[Value]) -> BaseDistribution | None:
    """Optuna refuses changed choices, so a choice lists all that the declaration allows.

    Free text has no such list, and is kept as an attribute.
    """
    if isinstance(declaration.default, bool):
        return CategoricalDistribution([False, True])
    if isinstance(declaration.default, str):
        return CategoricalDistribution(declaration.choices) if declaration.choices else None
    low, high = min(map(float, values)), max(map(float, values))
    if isinstance(declaration.default, int):
        return IntDistribution(int(low), int(high))
    return FloatDistribution(low, high)
