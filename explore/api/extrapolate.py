"""`extrapolate`: which design wins with more training, and what a strength would cost."""

from typing import Any

from explore.api.report import load_study_data, parse_target
from explore.errors import InputError
from explore.space.profiles import load_node_profile
from explore.store.database import Database
from explore.store.location import DEFAULT_DB, StrPath
from explore.store.study import RecordedStudy
from explore.units import parse_flag, parse_training_length
from reports.extrapolation import Extrapolation, obstacle
from reports.findings import Findings, Goals
from reports.long_run import long_run_json


def extrapolate(
    to: str | None = None,
    *,
    target: float | str | None = None,
    db: StrPath = DEFAULT_DB,
    study: str | None = None,
    node: StrPath | None = None,
) -> dict[str, Any]:
    """Forecasts every design of a study at another budget, from its checkpoints. It only reads.

    Args:
        to: The training of each design: a multiple of its budget, as in `8x`, or a time, as in
            `4h`. By default, the space's `objective.at`, or else `8x`.
        target: A strength whose cheapest design and cost are wanted: a rate as in `0.95` or `95%`,
            or a value of any other metric.
        db: The database.
        study: The study, recorded or imported. By default, the database's only one.
        node: A node profile, whose power, PUE and prices stand in for the study's own. An import
            keeps its own node-hours and energy, and takes only the prices.

    Returns:
        The `study`, its `objective`, `axes` and `currency`, `to` as a `multiple` or in `seconds`,
        and the keys below. A *point* has a design's parameters, and `expected`, `expected_low` and
        `expected_high` for a new seed. It has its `multiple` of the budget, `is_extrapolation`,
        and the `train_seconds`, `node_hours`, `energy_mwh` and `money` of that training. A
        parameter with one of these names gets `_parameter` added.

        - `answer`: the statements that are printed, each with `topic`, `text` and `items`.
        - `designs`: a point for each design, best first, with its `chance_best`.
        - `frontier`: the best point for each doubling of node-hours, cheapest first.
        - `lead_changes`: the points at which the frontier passes to another design. Each has the
          parameters that it `overtakes`, and `chance_ahead`: the chance that it truly leads that
          design at `ahead_at_node_hours`, the frontier's last cost at which it is expected to.
        - `target`, and `cheapest`: the point with the fewest node-hours that is expected to reach
          it, or null. Its `multiple` and costs have `_low` and `_high`, which is null if it may
          never get there. `chance_reached` is the chance that it does, within 1,024 budgets.
        - `backtest`: how the early checkpoints foretold the last results of so many `designs`, at
          a `multiple` of the training. It has the `coverage` of the 95% intervals, the
          `mean_error` and `bias` of the rates, their `rank_correlation`, and the last results of
          the forecast's best design and of the early leader: `pick_result` and
          `early_leader_result`.

    Raises:
        InputError: If the study has too few checkpoints, or their costs are unknown or too alike.
            The message says what to run.
    """
    length = parse_flag("--to", to, parse_training_length)
    database, profile = Database(db), None if node is None else load_node_profile(node)
    stored = database.study(study)
    repricing, prices = (profile, None) if isinstance(stored, RecordedStudy) else (None, profile)
    findings = Findings(load_study_data(database, stored, profile=repricing), Goals())
    if cause := obstacle(findings.pooled):
        raise InputError(f"Study '{findings.study.name}' cannot be extrapolated. {cause}")
    forecast = Extrapolation(findings.pooled, length or findings.long_run_length, prices)
    if fault := forecast.range_fault:
        raise InputError(f"--to: {to} is out of range; {fault}")
    return long_run_json(findings, forecast, parse_target(target, findings.study))
