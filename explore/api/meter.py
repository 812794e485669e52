"""`meter`, `metered` and `stop_at`: the cost of any code, and of anybody's Optuna study."""

import functools
import json
import os
import subprocess
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from engines.command.supervisor import SIGNALLED, adopt_orphans
from explore.errors import InputError
from explore.store.location import DEFAULT_DB, StrPath
from explore.units import check_count, parse_amount, parse_energy, parse_flag
from measure.blocks import BlockMeter, Cost
from measure.counters import open_counter
from measure.ledger import Account, IntervalCosts
from measure.node import Node, NodeProfile, holding_gpus, installed_gpus, this_node, visible_gpus
from measure.units import JOULES_PER_MWH

if TYPE_CHECKING:
    import optuna

    from explore.store.database import Database
    from explore.store.study import RecordedStudy

_Value = TypeVar("_Value")
_PHASE_PREFIX = "meter:"  # in a study's ledger, which keeps these apart from a sweep's own phases
# The space of a study that `meter` makes. It has no trials, so `run` may later give it another.
_EMPTY_SPACE = "agent: command\ncommand: [meter]\nbudget: 1s"


@contextmanager
def meter(
    *,
    cores: int = 1,
    gpus: Sequence[int | str] | None = None,
    node: StrPath | None = None,
    db: StrPath = DEFAULT_DB,
    study: str | None = None,
) -> Iterator[Cost]:
    """Meters a `with` block: this whole process, and its child processes.

    Args:
        cores: The cores that it reserves. While it keeps more busy, it is charged for those.
        gpus: The GPUs that it holds, by number or UUID. By default, all that CUDA can see.
        node: A node profile. A study that has costs already keeps its own.
        db: The database of `study`.
        study: A study to charge for the block, as overhead. It is made if there is none yet.

    Returns:
        The cost, which is complete when the block ends, even by an exception:

        - `node_hours`, `energy_mwh`, `energy_method`, `wall_seconds` and `cpu_seconds`.
        - `as_dict()`: those, with `energy_mwh_low`, `energy_mwh_high`, `co2_kg` and `money`.
        - `with cost.phase("train"):` names a part of the block, and `phases` has the cost of each
          by name. The rest is `other`.
    """
    here = _this_node(cores, gpus, node)
    if study is None:
        with _open(here, cores).measure() as cost:
            yield cost
        return
    from explore.store.ledger import LedgerWriter, stored_meters, with_prices, with_stored_profile

    database, stored = _study_to_charge(db, study)
    if meters := stored_meters(database, stored):
        if node is not None and not any(here.profile == each.node.profile for each in meters):
            raise InputError(f"study '{stored.name}' has another node profile; leave out --node")
        here = with_stored_profile(here, None, meters)
        # A study's money follows its latest meter, which this one is about to be.
        here = here.with_profile(with_prices(here.profile, meters[-1].node.profile))
    block_meter = _open(here, cores)
    try:
        with block_meter.measure() as cost:
            yield cost
    finally:
        total = block_meter.total
        total.costs = {
            Account(_PHASE_PREFIX + key.phase): each for key, each in total.costs.items()
        }
        writer = LedgerWriter(database, stored, here, 1, block_meter.counter.methods)
        writer.write_costs(total, IntervalCosts())


def run_program(command: Sequence[str]) -> int:
    """Runs `command` for `explore meter`, and returns its exit status as a shell would.

    This process adopts the program's orphans, so that their time is counted too.
    """
    adopt_orphans()
    try:
        program = subprocess.Popen(command)
    except OSError as error:
        raise InputError(f"{command[0]}: cannot be run: {error.strerror}") from None
    while program.returncode is None:
        with suppress(KeyboardInterrupt):  # the program got it too, and decides
            ended, status = os.wait()
            if ended == program.pid:
                program.returncode = os.waitstatus_to_exitcode(status)
    return program.returncode if program.returncode >= 0 else SIGNALLED - program.returncode


def metered(
    objective: Callable[["optuna.Trial"], _Value],
    *,
    cores: int = 1,
    gpus: Sequence[int | str] | None = None,
    node: StrPath | None = None,
) -> Callable[["optuna.Trial"], _Value]:
    """Wraps an Optuna `objective`, so that each trial gets its cost as user attributes.

    They are those of `as_dict()` in `meter`. Failed and pruned trials get them too. Trials that run
    at once under `n_jobs` share the process's CPU time evenly.

    Args:
        objective: The function for `study.optimize`.
        cores: The cores that each trial reserves.
        gpus: The GPUs that the trials hold. By default, all that CUDA can see.
        node: A node profile.
    """
    block_meter = _open(_this_node(cores, gpus, node), cores)

    @functools.wraps(objective)
    def with_cost(trial: "optuna.Trial") -> _Value:
        try:
            with block_meter.measure() as cost:
                return objective(trial)
        finally:
            for name, value in cost.as_dict().items():
                trial.set_user_attr(name, value)

    return with_cost


def stop_at(
    *, max_energy: str | None = None, max_money: float | None = None
) -> Callable[["optuna.Study", "optuna.trial.FrozenTrial"], None]:
    """Returns an Optuna callback that stops a `metered` study once its trials have spent a cap.

    It counts the trials of earlier calls too. Trials that have begun run to their end.

    Args:
        max_energy: A cap on energy, as in `2kWh`.
        max_money: A cap on money. It needs a node profile with prices in `metered`.
    """
    joules = parse_flag("max_energy", max_energy, parse_energy)
    given = {"energy_mwh": joules and joules / JOULES_PER_MWH}
    given["money"] = parse_flag("max_money", max_money, parse_amount)
    if not (caps := {name: cap for name, cap in given.items() if cap is not None}):
        raise InputError("stop_at: give max_energy or max_money")

    def callback(study: "optuna.Study", trial: "optuna.trial.FrozenTrial") -> None:
        trials = study.get_trials(deepcopy=False)
        for name, cap in caps.items():
            if trial.user_attrs.get(name) is None:
                raise InputError(
                    f"stop_at: trial {trial.number} has no {name}; wrap the objective in "
                    "explore.metered, with a node profile that gives what is missing"
                )
            if sum(each.user_attrs.get(name) or 0 for each in trials) >= cap:
                study.stop()

    return callback


def _study_to_charge(db: StrPath, name: str) -> tuple["Database", "RecordedStudy"]:
    from explore.space.reader import parse_space  # these are slow to import
    from explore.store.database import Database
    from explore.store.writer import open_for_probes

    space = parse_space(_EMPTY_SPACE, Path("meter.yaml"), {"name": json.dumps(name)})
    database = Database(db, create=True)
    if space.name not in database.studies():
        with open_for_probes(database, space, space.name) as study:
            return database, study
    if space.name not in (studies := database.recorded_studies()):
        raise InputError(f"study '{space.name}' was imported, so it has no ledger to charge")
    return database, studies[space.name]


def _this_node(cores: int, gpus: Sequence[int | str] | None, profile_file: StrPath | None) -> Node:
    check_count("--cores", cores)
    if isinstance(gpus, int | str):
        raise InputError(f"gpus: list their numbers or UUIDs, as in [0, 1], and not {gpus!r}")
    installed, profile = installed_gpus(), NodeProfile()
    names = visible_gpus(len(installed)) if gpus is None else [str(gpu) for gpu in gpus]
    if names and not installed:
        raise InputError("gpus: this machine has none")
    if profile_file is not None:
        from explore.space.profiles import load_node_profile  # slow to import

        profile = load_node_profile(profile_file)
    return holding_gpus(this_node(), installed, names).with_profile(profile)


def _open(node: Node, cores: int) -> BlockMeter:
    counter = open_counter(node, node.gpu_ids(len(node.usable_gpus)), warnings.warn)
    return BlockMeter(node, counter, cores)
