"""Copies a study's trials to Optuna, for its plots and its dashboard."""

import weakref
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

import optuna
from optuna import distributions
from optuna.exceptions import UpdateFinishedTrialError
from optuna.trial import TrialState

from engines.settings import Setting, Value
from explore.errors import InputError
from explore.space.space import Run, Space
from explore.store.database import Database


class OptunaCopy:
    """The Optuna study named after `space`, which has the space's own runs.

    If our own study `is_new`, an Optuna study that has trials is another program's, and is refused.
    """

    def __init__(self, database: Database, space: Space, *, is_new: bool) -> None:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._writing = database.backend.writing
        with database.setup_lock(), self._writing():  # Optuna makes its tables one by one
            self._storage = _open_storage(database)
            weakref.finalize(self, self._storage.engine.dispose)
            optuna.create_study(
                storage=self._storage,
                study_name=space.name,
                direction="minimize" if space.objective.sign < 0 else "maximize",
                load_if_exists=True,
            )
            self._study_id = self._storage.get_study_id_from_name(space.name)
            if is_new and self._storage.get_n_trials(self._study_id):
                raise InputError(
                    f"{database}: another program's Optuna study is named '{space.name}'; "
                    "choose another name with --study"
                )
            trials = self._storage.get_all_trials(self._study_id, False, (TrialState.RUNNING,))
        self.running = {trial.number: trial._trial_id for trial in trials}  # their ids, by number
        declarations = space.declarations
        self._distributions = {
            name: distribution
            for name, values in space.axes.items()
            if (distribution := _distribution(declarations[name], values))
        }

    def start_trial(self, our_number: int, run: Run) -> int:
        """Adds a running trial for `run`, and returns its number, which may not be `our_number`."""
        params = {name: value for name, value in run.design.items() if name in self._distributions}
        texts = {name: str(value) for name, value in run.design.items() if name not in params}
        trial = optuna.trial.create_trial(
            state=TrialState.RUNNING,
            params=params,
            distributions={name: self._distributions[name] for name in params},
            user_attrs={"trial": our_number, "repeat": run.repeat, **texts},
        )
        trial.datetime_start = datetime.now()
        with self._writing():
            trial_id = self._storage.create_new_trial(self._study_id, trial)
            number = self._storage.get_trial_number_from_id(trial_id)
        self.running[number] = trial_id
        return number

    def report(self, number: int, checkpoint: int, value: float) -> None:
        """Gives Optuna's trial `number` an intermediate `value`, whose step is the `checkpoint`."""
        if number in self.running:
            with self._writing(), suppress(UpdateFinishedTrialError, KeyError):
                self._storage.set_trial_intermediate_value(self.running[number], checkpoint, value)

    def set_attributes(self, number: int, attributes: Mapping[str, float | None]) -> None:
        """Sets user `attributes` of Optuna's trial `number`, if that still runs."""
        for name, value in attributes.items() if number in self.running else ():
            with self._writing(), suppress(UpdateFinishedTrialError, KeyError):
                self._storage.set_trial_user_attr(self.running[number], name, value)

    def end_trial(self, number: int, value: float | None, *, is_pruned: bool = False) -> None:
        """Ends Optuna's trial `number` with the objective's `value`, or as failed or pruned."""
        if number not in self.running:  # somebody has ended it from outside
            return
        unfinished = TrialState.PRUNED if is_pruned else TrialState.FAIL
        state, values = (unfinished, None) if value is None else (TrialState.COMPLETE, [value])
        trial_id = self.running.pop(number)
        with self._writing(), suppress(UpdateFinishedTrialError, KeyError):
            self._storage.set_trial_state_values(trial_id, state, values)


def _open_storage(database: Database) -> optuna.storages.RDBStorage:
    url, options = database.backend.url.render_as_string(), dict(database.backend.engine_options)
    try:
        return optuna.storages.RDBStorage(url, engine_kwargs=options)
    except RuntimeError as error:  # its tables are of another version of Optuna
        raise InputError(f"{database}: {error}") from None


def _distribution(
    declaration: Setting, values: list[Value]
) -> distributions.BaseDistribution | None:
    """Returns the distribution of an axis, or None for free text, which becomes an attribute.

    Optuna refuses a change of choices or of kind, and a resumed study may have other values. So a
    choice lists all that its declaration allows, and only a declared integer is taken for one.
    """
    if isinstance(declaration.default, bool):
        return distributions.CategoricalDistribution([False, True])
    if isinstance(declaration.default, str):
        is_listed = declaration.choices and not (
            declaration.is_verbatim or declaration.may_gain_choices
        )
        return distributions.CategoricalDistribution(declaration.choices) if is_listed else None
    low, high = min(map(float, values)), max(map(float, values))
    if isinstance(declaration.default, int) and declaration.low is not None:
        return distributions.IntDistribution(int(low), int(high))
    return distributions.FloatDistribution(low, high)
