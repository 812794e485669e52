"""`forecast`: what all of a space's runs would cost, and how sure that is."""

import shlex
from dataclasses import asdict, replace
from typing import Any

from explore.errors import InputError
from explore.forecasting.caveats import forecast_warnings
from explore.forecasting.measurements import MeasurementSet, measurements_for
from explore.forecasting.projection import SpaceProjection
from explore.forecasting.totals import (
    FORECAST_CONFIDENCE,
    ForecastAssumptions,
    declared_forecast,
    measured_forecast,
    with_default_intensity,
)
from explore.space.profiles import load_node_profile
from explore.space.space import Space
from explore.store.database import Database
from explore.store.location import DEFAULT_DB, StrPath, locate, may_exist
from explore.sweep.gpus import with_gpus
from explore.units import check_count, parse_duration, parse_energy, parse_flag, parse_name
from measure.node import NodeProfile, this_node
from measure.units import JOULES_PER_MWH, PERSON_YEAR

_FEWEST_MEASUREMENTS = 2  # one cannot be checked against anything
_ONLY_IF_MEASURED = (
    "measured",
    "held_out",
    "phases",
    "energy_method",
    "mean_times_count_node_hours",
)


def forecast(
    space: Space,
    *,
    db: StrPath = DEFAULT_DB,
    study: str | None = None,
    probe: float | str | None = None,
    workers: int | None = None,
    node: StrPath | None = None,
    nodes: int = 1,
    person_year: str = PERSON_YEAR,
    quiet: bool = False,
) -> dict[str, Any]:
    """Prices the space from the measurements in `db`, and returns what `forecast --json` prints.

    The options are the command's flags, and `quiet` hides the progress of probes. Only probes
    write anything.
    """
    check_count("--workers", workers)
    check_count("--nodes", nodes)
    seconds = parse_flag("--probe", probe, parse_duration)
    if seconds and not space.agent_spec.probe_module:
        raise InputError(
            "--probe: a command cannot be probed; `run` a few trials with --max-trials"
        )
    study = parse_flag("--study", study, parse_name)
    profile = None if node is None else load_node_profile(node)
    person_joules = parse_flag("--person-year", person_year, parse_energy)
    terms = ForecastAssumptions(profile or NodeProfile(), nodes, person_joules)
    declared, warnings = None, []
    if space.cost and (missing_limits := space.cost.missing_limits(space.budget)):
        warnings.append(f"The declared cost is left out: this budget has no {missing_limits[0]}.")
    elif space.cost:
        declared = declared_forecast(space, space.cost, terms)

    here = with_gpus(this_node(), space.devices, quickly=not seconds)
    if seconds:
        from explore.forecasting.probing import run_probes  # Optuna and pandas are slow to import

        options: dict[str, Any] = {"seconds": seconds, "workers": workers, "quiet": quiet}
        run_probes(space, Database(db, create=True), study, here, profile, **options)
    evidence = MeasurementSet()
    if study or may_exist(db):
        evidence = measurements_for(space, Database(db), study, here.hardware)
    warnings += evidence.left_out
    if len(evidence.records) >= _FEWEST_MEASUREMENTS or len(evidence.runs_of(space)) == space.runs:
        measured_on = evidence.meters[-1].node
        priced_on = measured_on.with_profile(profile or evidence.profile_of(study or space.name))
        projection = SpaceProjection(space, evidence, priced_on)
        terms = replace(terms, profile=priced_on.profile)
        result = {"basis": "measured"} | measured_forecast(projection, terms)
        warnings += forecast_warnings(projection, here.hardware)
    else:
        warnings.append(_too_few(space, db, study, len(evidence.records), seconds))
        if not declared:
            raise InputError("\n".join(warnings))
        result = {"basis": "declared"} | dict.fromkeys(_ONLY_IF_MEASURED)
        result |= {key: value for key, value in declared.items() if key != "source"}
    return {
        "space": space.name,
        "game": space.game,
        "configurations": space.configurations,
        "repeats": space.repeats,
        "multiplier": space.multiplier,
        "runs": space.runs * space.multiplier,
        "count_is_exact": space.grid.count.is_exact,
        "confidence": FORECAST_CONFIDENCE,
        **result,
        "declared": declared,
        "nodes": nodes,
        "profile": asdict(with_default_intensity(terms.profile)),
        "person_year_mwh": person_joules / JOULES_PER_MWH,
        "warnings": warnings,
    }


def _too_few(space: Space, db: StrPath, study: str | None, count: int, probed: float | None) -> str:
    can_probe = space.agent_spec.probe_module is not None
    words = ["python", "-m", "explore", "forecast" if can_probe else "run", space.path]
    words += [word for pair in space.overrides.items() for word in ("--set", "=".join(pair))]
    shown = str(locate(db))
    words += ["--db", shown] * (shown != DEFAULT_DB) + ["--study", str(study)] * bool(study)
    minutes = max(2, round(4 * (probed or 0) / 60))
    words += ["--probe", f"{minutes}m"] if can_probe else ["--max-trials", "8"]
    found = f"{shown} has {'only one' if count else 'no'} trial or probe that bears on this space"
    where = ", on a machine with a GPU" * (space.devices == {"cuda"})
    return (
        "Too few measurements for a measured forecast: "
        f"{found if may_exist(db) else f'there is no {shown}'}. "
        f"This would get them{where}:\n  {shlex.join(words)}"
    )
