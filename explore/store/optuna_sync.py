"""The Optuna study that mirrors ours, for its samplers, plots and dashboard."""

import weakref
from contextlib import suppress
from datetime import datetime

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from engines.settings import Setting, Value, Values
from explore.errors import InputError
from explore.space.space import Space
from explore.store.database import Database


class OptunaSync:
    def __init__(self, database: Database, space: Space, *, is_new: bool) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._explaining = database.backend.explaining
        with database.alone(), self._explaining():  # Optuna makes its tables one by one
            self._storage = _storage(database)
            weakref.finalize(self, self._storage.engine.dispose)
            optuna.create_study(
                storage=self._storage,
                study_name=space.name,
                direction="maximize",
                load_if_exists=True,
            )
            self._id = self._storage.get_study_id_from_name(space.name)
            if is_new and self._storage.get_n_trials(self._id):
                raise InputError(
                    f"{database}: another program's Optuna study is named '{space.name}'; "
                    "choose another name with --study"
                )
            running = self._storage.get_all_trials(self._id, False, (TrialState.RUNNING,))
        self._open = {trial.number: trial._trial_id for trial in running}
        known = space.declarations
        self._distributions = {
            name: distribution
            for name, values in space.axes.items()
            if (distribution := _distribution(known[name], values))
        }

    def begin(self, ours: int, design: Values, repeat: int) -> int:
        """Adds a running trial in one step, and returns its number, which may differ from ours."""
        params = {name: value for name, value in design.items() if name in self._distributions}
        texts = {name: str(value) for name, value in design.items() if name not in params}
        trial = optuna.trial.create_trial(
            state=TrialState.RUNNING,
            params=params,
            distributions={name: self._distributions[name] for name in params},
            user_attrs={"trial": ours, "repeat": repeat, **texts},
        )
        trial.datetime_start = datetime.now()
        with self._explaining():
            trial_id = self._storage.create_new_trial(self._id, trial)
            number = self._storage.get_trial_number_from_id(trial_id)
        self._open[number] = trial_id
        return number

    def end(self, number: int, value: float | None, *, is_pruned: bool = False) -> None:
        """Tells Optuna the objective's value, or with None that the trial failed or was pruned."""
        if number not in self._open:  # somebody has ended it from outside
            return
        unfinished = TrialState.PRUNED if is_pruned else TrialState.FAIL
        outcome = (unfinished, None) if value is None else (TrialState.COMPLETE, [value])
        with self._explaining(), suppress(optuna.exceptions.UpdateFinishedTrialError, KeyError):
            self._storage.set_trial_state_values(self._open.pop(number), *outcome)

    def open_numbers(self) -> list[int]:
        return list(self._open)


def _storage(database: Database) -> optuna.storages.RDBStorage:
    url, options = database.backend.url.render_as_string(), dict(database.backend.engine_options)
    try:
        return optuna.storages.RDBStorage(url, engine_kwargs=options)
    except RuntimeError as error:  # its tables are of another version of Optuna
        raise InputError(f"{database}: {error}") from None


def _distribution(declaration: Setting, values: list[Value]) -> BaseDistribution | None:
    """Optuna refuses changed choices, so a choice lists all that the declaration allows.

    Free text has no such list, nor has a program's, and they are kept as attributes.
    """
    if isinstance(declaration.default, bool):
        return CategoricalDistribution([False, True])
    if isinstance(declaration.default, str):
        is_listed = declaration.choices and not declaration.is_verbatim
        return CategoricalDistribution(declaration.choices) if is_listed else None
    low, high = min(map(float, values)), max(map(float, values))
    if isinstance(declaration.default, int) and declaration.low is not None:  # else it may change
        return IntDistribution(int(low), int(high))
    return FloatDistribution(low, high)
