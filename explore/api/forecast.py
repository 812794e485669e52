"""`forecast`: what all of a space's runs would cost, and warnings of what that figure assumes."""

import shlex
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from engines.events import BUDGETED_PHASES
from explore.actor_scaling import actor_scaling
from explore.errors import InputError
from explore.forecasting import totals
from explore.forecasting.measurements import MeasurementSet, measurements_for
from explore.forecasting.projection import SpaceProjection
from explore.space.profiles import load_node_profile
from explore.space.space import Space
from explore.store.database import Database
from explore.store.location import DEFAULT_DB, StrPath, locate, may_exist
from explore.store.queries import continued_space
from explore.store.study import ImportedStudy
from explore.sweep.executor import needs_other_gpus, with_gpus
from explore.sweep.limits import max_finals_seeds
from explore.units import check_count, parse_duration, parse_energy, parse_flag, parse_name
from measure.ledger import STARVED_BELOW
from measure.node import Hardware, Node, NodeProfile, this_node
from measure.power import ESTIMATED
from measure.units import JOULES_PER_MWH, PERSON_YEAR, format_number

if TYPE_CHECKING:
    from explore.forecasting.imported import ImportedCosts

_MIN_MEASUREMENTS = 2  # one cannot be checked against anything
_MEASURED_KEYS = ("measured", "held_out", "phases", "energy_method", "mean_times_count_node_hours")
_COMPARED_PREFIXES = ("parameters.", "budget.", "evaluate.")  # of a fingerprint's keys
_MIN_BUDGETED_SHARE = 0.95  # of a trial's time, for a forecast that rests on its budget alone
_NOTABLE_EXTRAPOLATION = 1.5  # times the dearest unit of work that was measured


def forecast(
    space: Space | None = None,
    *,
    db: StrPath = DEFAULT_DB,
    study: str | None = None,
    probe: float | str | None = None,
    workers: int | None = None,
    cluster: StrPath | None = None,
    node: StrPath | None = None,
    nodes: int = 1,
    person_year: str = PERSON_YEAR,
    quiet: bool = False,
) -> dict[str, Any]:
    """Prices all of a space's runs, evaluation included, from measured trials and probes.

    The space need not be that of the studies that are measured. With fewer than two trials or
    probes, the forecast is the space's declared `cost`, or else its time budget if that is 95% of
    a trial, or else a regression on the runs of an imported study that has all its axes. Otherwise
    an `InputError` gives the command that gets them. Only probes write anything.

    Each figure is the median of 1,000 seeded draws, and its 90% interval runs from their 5th to
    their 95th percentile. A space is summed exactly if at most 2,000 of its designs differ in the
    axes that bear on cost or that a condition or constraint reads. Otherwise 2,000 are sampled, and
    the intervals include the sampling error.

    Args:
        space: The space, from `load_space`. By default, every combination of the values in the
            imported `study`.
        db: The database, which need not exist.
        study: The study, which may be imported, whose measurements are used, and which pays for
            probes. By default, all studies with the space's game and agent are used, and the
            space's own study pays.
        probe: For how long to time some of the space's designs first, in seconds or as in `2m`.
            Start-up comes on top. The designs are those that tell the most about the total.
        workers: Probes at once. By default, one for each core or GPU.
        cluster: A cluster profile, to take the probes on Dask. The forecast is then for its nodes.
        node: A node profile, for power, CO2 and prices. By default, the measured study's last.
        nodes: How many nodes the calendar time is for.
        person_year: The energy that one person uses in a year.
        quiet: Whether to hide the progress of probes.

    Returns:
        A mapping with these keys:

        - `space`, `game`, `count_is_exact`, and `runs`, which is `configurations` × `repeats` ×
          `multiplier`.
        - `node_hours`, `node_years`, `energy_mwh`, `person_years`, `co2_kg`, `money` and
          `calendar_days`, each with `_low` and `_high`. They are of trials alone, with a worker on
          every core or GPU, so start-up, idle cores and lost attempts are extra. A complete run
          counts at what it cost. The calendar time is whole rounds of the mean run on all workers,
          and no less than the longest run.
        - `basis`: whether those figures are `measured`, `declared`, from the `budget`, or
          `imported`. `imported` then names the `study` and counts its `complete_trials`.
        - `reserved_node_hours` and `reserved_money`, with `_low` and `_high`: the cost of holding
          all the `nodes` for the calendar time, busy or not.
        - `axes`: for each `axis`, the number of its `values`, the `cheapest` and the `dearest`.
          `multiplies_by` is the whole cost over the cost with only the cheapest value. `run_ratio`
          is the mean run's cost at the dearest value over that at the cheapest, and sets the order.
          Of over 12 values, only the ends are tried.
        - `finals`: the most that the finals add by default, as `seeds`, `node_hours`, `energy_mwh`
          and `money`, or null if there would be none.
        - `pipeline`: as `plan` gives it, with the profile's power and any measured speeds.
        - `declared`: the same figures and `axes` by the space's `cost`, with its `source`.
        - `held_out`: the errors when each fifth of the complete trials, or failing those of the
          probes, is predicted by a fit to the rest: `of`, `tested`, `median_error`,
          `largest_error` and `error_of_sum`.
        - `mean_times_count_node_hours`: the mean of the space's complete runs × their number, for
          comparison.
        - `measured`, `phases`, `energy_method`, `is_sampled`, `confidence`, `nodes`, `profile` and
          `person_year_mwh`: what the forecast rests on.
        - `warnings`: each setting outside the measured range, phases that were never timed, timings
          from a busy machine, and what else the figures assume.
    """
    check_count("--workers", workers)
    check_count("--nodes", nodes)
    if space is None:
        study = (space := imported_space(db, study, {})).name
    probe_seconds = parse_flag("--probe", probe, parse_duration)
    if probe_seconds and not space.agent_spec.can_probe:
        raise InputError(
            "--probe: a command cannot be probed; `run` a few trials with --max-trials"
        )
    if cluster and not probe_seconds:
        raise InputError("--cluster: it is for taking probes; add --probe TIME")
    study = parse_flag("--study", study, parse_name)
    profile = None if node is None else load_node_profile(node)
    person_joules = parse_flag("--person-year", person_year, parse_energy)
    assumptions = totals.ForecastAssumptions(profile or NodeProfile(), nodes, person_joules)
    declared, warnings = None, []
    if space.cost and (missing := space.cost.missing_limits(space.budget)):
        warnings.append(f"The declared cost is left out: this budget has no {missing[0]}.")
    elif space.cost:
        declared = totals.declared_forecast(space, space.cost, assumptions)

    if may_exist(db):
        space = continued_space(Database(db), space)
    here = with_gpus(this_node(), space.devices, assume_usable=True)
    hardware = here.hardware  # whose measurements are preferred
    if probe_seconds:
        from explore.forecasting.probing import run_probes  # Optuna and pandas are slow to import
        from explore.sweep.backend import WorkerRequirements, connect

        with connect(cluster, WorkerRequirements(space.devices, 1, workers)) as backend:
            database = Database(db, create=True)
            hardware = run_probes(
                space, database, study, backend, profile, probe_seconds, quiet=quiet
            )
    measured, imported = MeasurementSet(), _imported_costs(db, study) if study else []
    if (study or may_exist(db)) and not imported:
        measured = measurements_for(space, Database(db), study, hardware)
    warnings += measured.exclusions
    stage_seconds = None

    if len(measured.jobs) >= _MIN_MEASUREMENTS or len(measured.complete_runs(space)) == space.runs:
        profile = profile or measured.profile_of(study or space.name)
        projection = SpaceProjection(space, measured, measured.node.with_profile(profile))
        assumptions = replace(assumptions, profile=projection.node.profile)
        stage_seconds = projection.stage_seconds
        result = {"basis": "measured"} | totals.measured_forecast(projection, assumptions)
        warnings += _setting_warnings(projection)
        warnings += _work_warnings(projection)
        warnings += _machine_warnings(projection, here.hardware)
    elif not (declared or imported) and (
        unmeasured := _by_budget(space, here, profile or NodeProfile())
    ):
        result = {"basis": "budget"} | totals.measured_forecast(unmeasured, assumptions)
        result["measured"] = None
        warnings.append(
            f"Nothing has been measured. This is the time budget on {unmeasured.node}, with "
            "evaluation at a reference core's speed."
        )
    elif imported := imported or ([] if declared or study else _covering_imports(space, db)):
        figures, doubts = imported[-1].forecast(space, assumptions)
        result = {"basis": "imported"} | dict.fromkeys(_MEASURED_KEYS) | figures
        warnings += doubts
    else:
        warnings.append(_too_few_message(space, db, study, len(measured.jobs), probe_seconds))
        if not declared:
            raise InputError("\n".join(warnings))
        result = {"basis": "declared"} | dict.fromkeys(_MEASURED_KEYS)
        result |= {key: value for key, value in declared.items() if key != "source"}
    return {
        "space": space.name,
        "game": space.game,
        "configurations": space.configurations,
        "repeats": space.repeats,
        "multiplier": space.multiplier,
        "runs": space.runs * space.multiplier,
        "count_is_exact": space.grid.count.is_exact,
        "confidence": totals.FORECAST_CONFIDENCE,
        "imported": None,
        **result,
        "declared": declared,
        "finals": _finals_cost(space, result),
        "pipeline": actor_scaling(space, here.with_profile(assumptions.profile), stage_seconds),
        "nodes": nodes,
        "profile": asdict(totals.with_default_intensity(assumptions.profile)),
        "person_year_mwh": person_joules / JOULES_PER_MWH,
        "warnings": warnings,
    }


def imported_space(db: StrPath, study: str | None, overrides: Mapping[str, object]) -> Space:
    """Returns the space of every combination of the values in an imported `study`."""
    if not (found := _imported_costs(db, Database(db).study(study).name)):
        raise InputError("name the space to price; only an imported study can do without")
    return found[0].own_space(overrides)


def _imported_costs(db: StrPath, name: str | None) -> list["ImportedCosts"]:
    """Returns the costs in the study `name` if that was imported, or in all imported studies."""
    database = Database(db)
    studies = database.studies().values() if name is None else [database.study(name)]
    if not (imported := [each for each in studies if isinstance(each, ImportedStudy)]):
        return []
    from explore.forecasting.imported import ImportedCosts  # pandas is slow to import

    return [ImportedCosts(database, each) for each in imported]


def _covering_imports(space: Space, db: StrPath) -> list["ImportedCosts"]:
    """Returns the costs in the imported studies that have all the axes of `space`, oldest first."""
    return (
        [each for each in _imported_costs(db, None) if each.covers(space)] if may_exist(db) else []
    )


def _by_budget(space: Space, here: Node, profile: NodeProfile) -> SpaceProjection | None:
    """Returns a projection from no measurements, if a time budget is nearly all of the cost."""
    if not space.budget.fills_time or space.program:  # a program may end early
        return None
    node = here.with_profile(profile)
    node = node.with_stated_gpus() if needs_other_gpus(node, space.devices) else node
    projection = SpaceProjection(space, MeasurementSet(), node)
    weights = projection.weighted_designs.weights
    seconds = {phase: weights @ each for phase, each in projection.mean_seconds.items()}
    budgeted = sum(seconds.get(phase, 0) for phase in BUDGETED_PHASES)
    return projection if budgeted >= _MIN_BUDGETED_SHARE * sum(seconds.values()) else None


def _too_few_message(
    space: Space, db: StrPath, study: str | None, count: int, probe_seconds: float | None
) -> str:
    """Says that `count` measurements are too few, and gives the command that would get more."""
    can_probe, location = space.agent_spec.can_probe, str(locate(db))
    words = ["python", "-m", "explore", "forecast" if can_probe else "run", space.path]
    for key, value in space.overrides.items():
        words += ["--set", f"{key}={value}"]
    if location != DEFAULT_DB:
        words += ["--db", location]
    if study:
        words += ["--study", study]
    minutes = max(2, round(4 * (probe_seconds or 0) / 60))
    words += ["--probe", f"{minutes}m"] if can_probe else ["--max-trials", "8"]
    some = "only one" if count else "no"
    cause = f"{location} has {some} trial or probe that bears on this space"
    where = ", on a machine with a GPU" if space.devices == {"cuda"} else ""
    return (
        "Too few measurements for a measured forecast: "
        f"{cause if may_exist(db) else f'there is no {location}'}. "
        f"This would get them{where}:\n  {shlex.join(words)}"
    )


def _setting_warnings(projection: SpaceProjection) -> Iterator[str]:
    """Names each setting that bears on cost, and has values outside those that were measured."""
    space, declarations = projection.space, projection.space.declarations
    measured: dict[str, list[Any]] = defaultdict(list)
    for job in projection.measured.jobs:
        for key, value in job.settings.items():
            measured[key].append(value)
    neutral = space.agent_spec.cost_neutral_parameters
    for key, fixed in space.fingerprint().items():
        name = key.removeprefix("parameters.")
        if key.startswith(_COMPARED_PREFIXES) and name not in neutral:
            default = declarations[name].default if name in declarations else None
            seen = _distinct([default if value is None else value for value in measured[key]])
            wanted = _distinct(space.values_of(name) or [fixed])
            if seen and (text := totals.describe_outside(wanted, seen)):
                yield f"{name}: {text}."


def _distinct(values: Sequence[Any]) -> list[Any]:
    hashable = (" and ".join(each) if isinstance(each, list) else each for each in values)
    return [value for value in dict.fromkeys(hashable) if value is not None]


def _work_warnings(projection: SpaceProjection) -> Iterator[str]:
    """Names the work that is left out, was never timed, or cannot be counted."""
    space = projection.space
    if space.evaluation.league_games:
        yield "The league's games are left out. `explore plan` has a rough time for them."
    yield from space.grid.range_caveats
    dearest: dict[str, float] = defaultdict(float)  # the reference seconds of a unit, by phase
    for load in (t.load for each in projection.measurements for t in each.timings if t.work):
        dearest[load.phase] = max(dearest[load.phase], sum(load.demands.values()))
    loads = [load for workload in projection.workloads for load in workload.loads]
    if untimed := dict.fromkeys(load.phase for load in loads if load.phase not in dearest):
        yield f"Never timed, and so priced from the other phases: {', '.join(untimed)}."
    timed = (load for load in loads if load.phase in dearest and load.units > 1)
    ratio = max((sum(load.demands.values()) / dearest[load.phase] for load in timed), default=0)
    if ratio > _NOTABLE_EXTRAPOLATION and space.agent_spec.can_probe:
        yield (
            f"A position or sample may take {format_number(ratio)} times as long as any that was "
            "measured. --probe times the large designs themselves."
        )
    if space.program:
        yield (
            "A command's work cannot be counted. Its time is regressed on its parameters, and "
            "taken to grow with the budget, even if it stops by itself."
        )
    elif not any(each.counts for each in projection.measurements):
        yield (
            "No game was played to its end, so games are taken to last as long as a weak player's. "
            "If a stronger player's are shorter, the cost is lower."
        )


def _machine_warnings(projection: SpaceProjection, here: Hardware) -> Iterator[str]:
    """Names the ways in which the measured machine may differ from the one that is priced."""
    node, meters, jobs = projection.node, projection.measured.meters, projection.measured.jobs
    if node.hardware != here:
        yield f"This is the cost on {node.hardware}, and this machine is {here}."
    if node.profile.gpus and not node.hardware.gpus:
        yield (
            f"What was measured ran on the CPU, so this prices {node.slots} such workers on a "
            f"node, and none of its {node.profile.gpus} GPUs. To price those, measure with "
            "device=cuda on a machine that has one."
        )
    if (workers := max(meter.workers for meter in meters)) < node.slots:
        yield (
            f"A node takes {node.slots} workers, and no more than {workers} were timed at once. "
            "Each is assumed to stay as fast, which the intervals do not allow for."
        )
    cpu_seconds = sum(phase.cpu_seconds for job in jobs for phase in job.usage.phases.values())
    if (share := cpu_seconds / sum(job.held_seconds for job in jobs)) < STARVED_BELOW:
        outcome = "With the machine to itself, it may cost less."
        if any(job.obtained_share < 1 for job in jobs):
            outcome = "Where one core did a fixed amount of work, only that CPU time is priced."
        yield f"The measured work got {share:.0%} of the CPU time that it reserved. {outcome}"
    for package in meters[-1].versions:
        versions = dict.fromkeys(m.versions[package] for m in meters if package in m.versions)
        if len(versions) > 1:
            yield f"The measurements were made with {package} {' and '.join(versions)}."
    if projection.energy_method == ESTIMATED:
        is_guess = projection.profile_watts is None
        source = "a published figure for" if is_guess else "the profile's figure for"
        yield (
            f"No counter measured the energy. It is the time × {source} the power, and its "
            "interval allows for that to be out by a factor of "
            f"{projection.energy_error_factor:.3g}. See `explore doctor`."
        )


def _finals_cost(space: Space, total: dict[str, Any]) -> dict[str, Any] | None:
    """Returns the cost of the finals' seeds, each as dear as the mean run of the `total`."""
    if not (seeds := max_finals_seeds(space)):
        return None
    share, keys = seeds / (space.runs * space.multiplier), ("node_hours", "energy_mwh", "money")
    return {"seeds": seeds} | {key: total[key] and share * total[key] for key in keys}
