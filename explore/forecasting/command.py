"""`forecast`: what all of a space's runs would cost, and how sure that is."""

import shlex
from dataclasses import asdict, replace
from typing import Any

from explore.errors import InputError
from explore.flags import at_least_one, optional
from explore.forecasting.bill import CONFIDENCE, Terms, with_an_intensity
from explore.forecasting.declared import declared_forecast
from explore.forecasting.evidence import Evidence, gather
from explore.forecasting.gaps import gaps
from explore.forecasting.measured import measured_forecast
from explore.forecasting.projection import Projection
from explore.profiles import load_profile
from explore.space.space import Space
from explore.store.database import Database
from explore.store.location import DEFAULT_DB, Location, database_path
from explore.store.meters import profiled
from explore.sweep.gpus import with_gpus
from explore.values import parse_duration, parse_energy, parse_name
from measure.node import Node, this_node
from measure.profile import Profile
from measure.units import JOULES_PER_MWH, PERSON_YEAR

_FEWEST_MEASUREMENTS = 2  # one cannot be checked against anything


def forecast(
    space: Space,
    *,
    db: Location = DEFAULT_DB,
    study: str | None = None,
    probe: float | str | None = None,
    workers: int | None = None,
    node: Location | None = None,
    nodes: int = 1,
    person_year: str = PERSON_YEAR,
    quiet: bool = False,
) -> dict[str, Any]:
    """Prices the space from the measurements in `db`, and returns what `forecast --json` prints.

    The options are the command's flags, and `quiet` hides the progress of probes. Only probes
    write anything.
    """
    at_least_one("--workers", workers)
    at_least_one("--nodes", nodes)
    seconds = optional("--probe", probe, parse_duration)
    study = optional("--study", study, parse_name)
    profile = None if node is None else load_profile(node)
    person_joules = optional("--person-year", person_year, parse_energy)
    terms = Terms(profile or Profile(), nodes, person_joules)
    declared = space.cost and declared_forecast(space, space.cost, terms)

    here = with_gpus(this_node(), space, quickly=not seconds)
    if seconds:
        _probe(space, db, study, here, profile, seconds, workers, quiet)
    evidence = _evidence(space, db, study, here)
    warnings = evidence.left_out
    if len(evidence.records) >= min(_FEWEST_MEASUREMENTS, space.runs):
        measured_on = evidence.meters[-1].node
        projection = Projection(space, evidence, profiled(measured_on, profile, evidence.meters))
        terms = replace(terms, profile=projection.node.profile)
        result = {"basis": "measured"} | measured_forecast(projection, terms)
        warnings = warnings + gaps(projection, here.hardware)
    else:
        warnings = [*warnings, _too_few(space, db, study, len(evidence.records), seconds)]
        if not declared:
            raise InputError("\n".join(warnings))
        unmeasured = ["energy_method", "phases", "held_out", "mean_times_count_node_hours"]
        result = {"basis": "declared", **declared} | dict.fromkeys([*unmeasured, "measured"])
        del result["source"]
    return {
        "space": space.name,
        "game": space.game,
        "configurations": space.configurations,
        "repeats": space.repeats,
        "multiplier": space.multiplier,
        "runs": space.runs * space.multiplier,
        "count_is_exact": space.grid.count.is_exact,
        "confidence": CONFIDENCE,
        **result,
        "declared": declared,
        "nodes": nodes,
        "profile": asdict(with_an_intensity(terms.profile)),
        "person_year_mwh": person_joules / JOULES_PER_MWH,
        "warnings": warnings,
    }


def _evidence(
    space: Space, db: Location, name: str | None, here: Node, *, may_be_new: bool = False
) -> Evidence:
    """From the named study, or with none named from all that have the space's game and agent."""
    if not database_path(db).exists() and (may_be_new or name is None):
        return Evidence()
    database = Database(db)
    studies = database.studies()
    if name is not None:
        studies = {} if may_be_new and name not in studies else {name: database.study(name)}
    alike = [study for study in studies.values() if study.explores(space)]
    if (owner := studies.get(name or space.name)) and owner not in alike and (name or may_be_new):
        raise InputError(f"study '{owner.name}' is of another game or agent; use --study NAME")
    return gather(database, alike, space, here.hardware)


def _probe(
    space: Space,
    db: Location,
    study: str | None,
    here: Node,
    profile: Profile | None,
    seconds: float,
    workers: int | None,
    quiet: bool,
) -> None:
    from explore.forecasting.probing import probe  # Optuna and pandas are slow to import

    known = _evidence(space, db, study, here, may_be_new=True)
    if known.records and known.meters[-1].node.hardware != here.hardware:
        known = Evidence()
    node = profiled(here, profile, known.meters)
    probe(
        Projection(space, known, node),
        Database(db, create=True),
        study or space.name,
        seconds=seconds,
        workers=workers or node.usual_workers,
        quiet=quiet,
    )


def _too_few(
    space: Space, db: Location, study: str | None, count: int, probed: float | None
) -> str:
    words = ["python", "-m", "explore", "forecast", space.path]
    words += [word for pair in space.overrides.items() for word in ("--set", "=".join(pair))]
    words += ["--db", str(db)] * (str(db) != DEFAULT_DB) + ["--study", str(study)] * bool(study)
    words += ["--probe", f"{max(2, round(4 * (probed or 0) / 60))}m"]
    found = "one trial or probe" if count else "no trial or probe"
    return (
        f"Too few measurements to forecast this machine's cost: {found} of {space.game} has been "
        f"timed. This would get them:\n  {shlex.join(words)}"
    )
