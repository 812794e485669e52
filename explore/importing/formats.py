"""Describes the tables that other tools write. To read another tool's, add a `TableFormat`.

The headings, states and units are from the sources of Optuna 5.1, MLflow 3.19, Ray 2.61, wandb
0.32, CodeCarbon 3.3 and Slurm's `sacct`. Headings are in lower case here.
"""

from collections.abc import Iterable, Mapping
from enum import StrEnum
from types import MappingProxyType
from typing import NamedTuple

from explore.store.schema import COMPLETE, FAILED, PAUSED, PRUNED, RUNNING

NOT_STARTED = "not started"  # a state whose rows are left out, since they have cost nothing
_NONE: Mapping[str, str] = MappingProxyType({})


class Role(StrEnum):
    """What a column holds."""

    FACT = "fact"  # one of our own columns: a result, a cost, or a run's number or state
    PARAMETER = "parameter"
    METRIC = "metric"  # any other number that a run reported
    SKIPPED = "skipped"
    UNDECIDED = "undecided"  # until its cells have been seen


class TableFormat(NamedTuple):
    """The conventions of one tool's table."""

    name: str
    signatures: tuple[tuple[str, ...], ...] = ()  # a header is of this format if it has all of one
    columns: Mapping[str, str] = (
        _NONE  # our name for a heading; of two for one fact, the first wins
    )
    prefixes: Mapping[str, Role] = MappingProxyType({})  # which are cut from the rest
    skipped: str = "(?!)"  # a regular expression for the headings that say nothing of a design
    others: Role = Role.UNDECIDED
    nested: Mapping[str, str] = _NONE  # for a column of Python dicts, the prefix of their keys
    skipped_ids: str = "(?!)"  # a regular expression for the `id` of rows that are part of another
    is_log: bool = False  # whether rows with one `trial` are its checkpoints, in order
    has_true_parameters: bool = False  # if not, what it calls one may be a run's name or folder
    advice: str = ""  # for a table of this format that has neither a result nor a cost


# Every tool's words for a state. Only the first word of a cell such as "CANCELLED by 1000" counts.
STATES = {
    **dict.fromkeys([COMPLETE, "completed", "done", "finished", "success", "succeeded"], COMPLETE),
    **dict.fromkeys([FAILED, "fail", "error", "errored", "crashed", "killed", "aborted"], FAILED),
    **dict.fromkeys(["cancelled", "canceled", "timeout", "timed_out", "deadline"], FAILED),
    **dict.fromkeys(["out_of_memory", "oom", "node_fail", "boot_fail", "revoked"], FAILED),
    **dict.fromkeys(["preempted", "preempting", "requeued", "diverged"], FAILED),
    **dict.fromkeys([PRUNED, "stopped", "early_stopped"], PRUNED),
    **dict.fromkeys([PAUSED, "suspended"], PAUSED),
    **dict.fromkeys([RUNNING, "resizing", "completing"], RUNNING),
    **dict.fromkeys(["waiting", "pending", "scheduled", "queued"], NOT_STARTED),
}

PLAIN = TableFormat("a plain table")
OURS = TableFormat(
    "az-explore's own export",
    signatures=(("trial", "win_rate_low", "win_rate_high"),),
    has_true_parameters=True,
)
OPTUNA = TableFormat(
    "Optuna's trials",
    signatures=(
        ("number", "state", "value"),
        ("number", "state", "duration"),
        ("number", "datetime_start"),
    ),
    columns={
        **{"number": "trial", "state": "state", "step": "checkpoint", "duration": "seconds"},
        **{"datetime_start": "start", "datetime_complete": "end"},
    },
    prefixes={
        **{"params_": Role.PARAMETER, "user_attrs_": Role.METRIC},
        **{"value_": Role.METRIC, "values_": Role.METRIC},
    },
    skipped=r"(system_attrs|distributions|intermediate_values)_.*|trial_id|user_attrs_trial",
    has_true_parameters=True,
)
MLFLOW = TableFormat(
    "MLflow's runs",
    signatures=(("run_id", "status", "start_time"), ("run id", "status", "source type")),
    columns={
        **{"run_id": "id", "run id": "id", "tags.mlflow.parentrunid": "parent", "status": "state"},
        **{"duration": "seconds", "start_time": "start", "end_time": "end"},
    },
    prefixes={"params.": Role.PARAMETER, "metrics.": Role.METRIC},
    skipped=r"tags\..*|experiment_id|artifact_uri|start time|name|source (type|name)|user",
)
WANDB = TableFormat(
    "Weights & Biases' runs",
    signatures=(
        ("name", "state", "runtime"),
        ("name", "created", "runtime"),
        ("name", "_wandb"),
        ("name", "_runtime"),
        ("name", "summary", "config"),
    ),
    columns={"runtime": "seconds", "_runtime": "seconds", "summary._runtime": "seconds"},
    prefixes={"config.": Role.PARAMETER, "summary.": Role.METRIC},
    skipped=(
        r"(config\.|summary\.)?_.*|name|id|notes|user|tags|created|updated|sweep|group|job type"
        r"|end time|hostname|description|commit|github|gpu (count|type)"
    ),
    nested={"config": "config.", "summary": "summary."},
)
RAY_TUNE = TableFormat(
    "Ray Tune's results",
    signatures=(("training_iteration", "time_total_s"),),
    columns={
        **{"trial_id": "trial", "training_iteration": "checkpoint", "time_total_s": "seconds"},
        **{"done": "is_done", "status": "state"},
    },
    prefixes={"config/": Role.PARAMETER},
    skipped=(
        r"time_this_iter_s|\w+_since_restore|timestamp|date|pid|hostname|node_ip|logdir"
        r"|experiment_(id|tag)|checkpoint_dir_name|should_checkpoint|warmup_time"
    ),
    others=Role.METRIC,
    is_log=True,
)
SACCT = TableFormat(
    "Slurm's sacct",
    signatures=tuple(
        (job, other)
        for job in ("jobid", "jobidraw")
        for other in ("jobname", "elapsed", "elapsedraw", "state")
    ),
    columns={
        **{"jobid": "id", "jobidraw": "id", "elapsedraw": "seconds", "elapsed": "seconds"},
        **{"nnodes": "nodes", "allocnodes": "nodes", "alloccpus": "cpus", "ncpus": "cpus"},
        **{"consumedenergyraw": "joules", "consumedenergy": "joules"},
        **{"start": "start", "end": "end"},
    },
    skipped=(
        r"(ave|max|min|req|tres|alloc)(cpu|disk|pages|rss|vm|mem|nodes|tres|gres|usage)\w*"
        r"|(total|user|system)cpu|cputime(raw)?|timelimit(raw)?|(derived)?exitcode|jobname|account"
        r"|partition|user|group|[ug]id|cluster|nodelist|ntasks|qos(raw)?|priority|reason|flags"
        r"|submit(line)?|eligible|suspended|planned\w*|reserv\w+|workdir|\w*comment|wckey(id)?"
        r"|constraints|container|layout|associd|dbindex|failednode|licenses|std(in|out|err)"
    ),
    skipped_ids=r".*\..*",  # a job's steps, such as 123.batch
    advice="Run sacct -P with --format=JobID,State,Elapsed,NNodes,AllocCPUS,ConsumedEnergyRaw.",
)
CODECARBON = TableFormat(
    "CodeCarbon's emissions",
    signatures=(("duration", "emissions", "energy_consumed"),),
    columns={"run_id": "trial", "duration": "seconds", "energy_consumed": "energy_kwh"},
    skipped=(
        r"timestamp|experiment_id|emissions(_rate)?|(cpu|gpu|ram)_\w+|water_consumed|country_\w+"
        r"|region|cloud_\w+|on_cloud|os|\w+_version|l(ong|at)itude|tracking_mode|pue|wue"
    ),
    is_log=True,
)
# A task's row has its own cost, where a run's rows have its cost so far.
CODECARBON_TASKS = CODECARBON._replace(
    name="CodeCarbon's tasks",
    signatures=(("task_name", "duration", "emissions", "energy_consumed"),),
    columns={"duration": "seconds", "energy_consumed": "energy_kwh"},
    skipped=f"run_id|{CODECARBON.skipped}",
    is_log=False,
)
FORMATS = OURS, OPTUNA, MLFLOW, WANDB, RAY_TUNE, SACCT, CODECARBON_TASKS, CODECARBON


def format_of(headings: Iterable[str]) -> TableFormat:
    """Returns the format of a table with these `headings`, which is PLAIN if no tool's fits."""
    present = {heading.strip().lower() for heading in headings}
    fitting = (each for each in FORMATS if any(map(present.issuperset, each.signatures)))
    return next(fitting, PLAIN)
