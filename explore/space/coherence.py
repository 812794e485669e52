"""Finds the values of a space that are each allowed, but do not go together."""

import itertools
from collections.abc import Container, Iterator

from engines.agents import AGENTS
from engines.events import TrialSpec
from engines.games import spec_of
from engines.games.shape import GridShape
from engines.settings import declared
from engines.training.settings import INIT_FROM, NOTHING
from explore.space.space import Run, Space
from explore.space.strategies import GRID, STRATEGIES
from reports.words import listed, show, show_values

MOST_CHECKED = 1000  # designs


def conflicts(space: Space, tested: Container[str]) -> Iterator[tuple[tuple[str, ...], str]]:
    """The path of a key to change, and what is wrong with it.

    `tested` has the evaluation's rules for which the space names a file.
    """
    spec = space.game_spec
    if space.strategy == GRID:
        others = ", ".join(name for name in STRATEGIES if name != GRID)
        fix = f"add 'points: 3', or choose a strategy that takes any value in it: {others}"
        for name in space.grid.spans:
            yield ("parameters", name), f"a grid needs either 'points' or 'step' in a range; {fix}"
    elif space.has_local_origins:
        fix = "use the strategy grid, or start from another study's trials, written STUDY/"
        yield ("parameters", INIT_FROM), f"{space.strategy} might never run the origin; {fix}"
    for name, declaration in declared(spec.rule_settings).items():
        if declaration.layout and name in space.axes and name not in tested:
            fix = f"name the one that all designs are tested on, in evaluate.rules.{name}"
            yield ("parameters", name), f"it is an axis, so {fix}"
    if spec.rule_conflicts:
        for name, conflict in spec.rule_conflicts(space.evaluation.rules):
            yield ("evaluate", "rules", name), conflict
        for design in space.grid.census(declared(spec.rule_settings), MOST_CHECKED):
            for name, conflict in spec.rule_conflicts({**space.grid.fixed, **design}):
                yield ("parameters", name), conflict
    designs = itertools.islice(space.grid, MOST_CHECKED if space.has_local_origins else 0)
    if fault := next(filter(None, (_twin_fault(space, Run(each, 0)) for each in designs)), None):
        yield ("parameters", INIT_FROM), fault


def mismatch(source: TrialSpec, job: TrialSpec) -> str | None:
    """Why a job cannot start from the weights that another made, if it cannot."""
    if (source.game, source.agent) != (job.game, job.agent):
        return f"it is {source.agent} in {source.game}"
    differences = []
    for name, declaration in AGENTS[job.agent].structure(spec_of(job.game)).items():
        theirs, ours = (each.parameters.get(name, declaration.default) for each in (source, job))
        differences += [f"its {name} is {show(theirs)}, not {show(ours)}"] * (theirs != ours)
    if not differences and job.parameters.get("heads") == "dense":  # whose size is the board's
        old, new = (spec_of(job.game).shape(each.parameters) for each in (source, job))
        if isinstance(new, GridShape) and old != new:
            differences.append("its dense heads are for a board of another size")
    return f"its network is another: {listed(differences)}" if differences else None


def _twin_fault(space: Space, run: Run) -> str | None:
    pointer = space.pointer(run)
    if pointer is None or pointer.study or pointer.trial is not None:
        return None
    twin, last = space.twin(run), space.evaluation.checkpoints
    held = {**space.defaults, **space.grid.fixed, **twin.design}
    changes = {**pointer.changes, INIT_FROM: NOTHING}
    if pointer.checkpoint and pointer.checkpoint > last:
        return f"{pointer}: the last checkpoint is {last}; raise evaluate.checkpoints"
    if twin not in space or not changes.items() <= held.items():
        wanted = show_values({**twin.design, **changes})
        return f"{pointer}: the space has no design with {wanted}; add it, or name its STUDY/"
    reason = mismatch(space.job(twin), space.job(run))
    return reason and f"{pointer}: {reason}"
