"""Reads a space file into a `Space`, and names all its mistakes at once."""

import itertools
import json
import os
from collections.abc import Container, Iterator, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from engines.agents import AGENTS, AgentSpec
from engines.alphazero import INIT_FROM, NO_CHECKPOINT
from engines.command import Program
from engines.games.spec import GameSpec, GridShape
from engines.jobs import LEARNER_SETTINGS, Budget, Evaluation
from engines.nets import BUILD_PARAMETERS, NETWORK, NetworkManifest
from engines.player_specs import RANDOM
from engines.settings import NONZERO, Setting, declared_settings, settings_from
from engines.tables import Manifest, RecordTable, identifier
from explore.errors import InputError
from explore.shipped import SPACES, find_file
from explore.space import document, models
from explore.space.document import AT_TOP_LEVEL, ErrorCollector, SourceLocation, YamlNode
from explore.space.expressions import DeclaredCost, TimeFormula
from explore.space.games import TableLoader, read_game
from explore.space.grid import Grid
from explore.space.models import BudgetSection, CommandSpaceFile, CostSection, SpaceFile
from explore.space.networks import NetworkLoader, architecture_jobs
from explore.space.parameters import GridReader
from explore.space.programs import infer_declarations, read_program, run_together_values
from explore.space.references import parse_checkpoint_ref
from explore.space.space import MAX_CHECKED_DESIGNS, Run, Space, weights_mismatch
from explore.strategies import GRID, STRATEGIES
from explore.units import parse_name, parse_setting
from measure.objective import RATE_METRICS, Objective, usual_direction
from measure.text import format_params
from measure.units import MAX_DOUBLINGS, MIN_CURVE_CHECKPOINTS, TrainingLength

_FALLBACK_GAME = "hive"  # stands in for a bad one, so that the other mistakes are found too


def load_space(
    path: str | os.PathLike[str], overrides: Mapping[str, object] | None = None
) -> Space:
    """Reads and checks a space file.

    Args:
        path: The file, or the name of a shipped space, such as `hive`.
        overrides: What `--set` gives. Each key is a parameter or a dotted key such as
            `evaluate.games`, and each value is YAML text, or a number, flag, list or dict.

    Returns:
        The space, with its `name`, the values of its `axes`, and its numbers of `configurations`
        and `runs`.

    Raises:
        InputError: With a line for each mistake.
    """
    file = find_file(path, SPACES)
    return parse_space(document.read_text(file), file, overrides)


def parse_space(
    text: str,
    path: Path,
    overrides: Mapping[str, object] | None,
    stored_tables: Mapping[str, RecordTable] | None = None,
    stored_program: Program | None = None,
) -> Space:
    """Parses and checks the text of a space file. Raises InputError.

    `path` is for messages and for the files beside it, and `overrides` is as for `load_space`.
    `stored_tables` has a study's rosters and manifests, which stand in for their files, as its
    `stored_program` does for the file of a function.
    """
    errors, stored = ErrorCollector(), dict(stored_tables or {})
    override_texts = {
        key: value if isinstance(value, str) else json.dumps(value)
        for key, value in (overrides or {}).items()
    }
    root = overridden_document(text, path, override_texts, errors)

    # The agent and the game decide what the rest of the file may hold.
    agent = _read_agent(root, errors)
    game_name = _read_game(root, agent, stored, errors)
    if isinstance(game_name, RecordTable):
        stored[root.child("game").text()] = game_name
    game = agent.game_spec_of(game_name)
    parsers: models.Parsers
    networks = NetworkLoader(stored)
    if agent.can_play:
        declarations = agent.parameters(game)
        tables = TableLoader(declarations | declared_settings(game.rule_settings), stored)
        parsers = {**tables.parsers, NETWORK: networks.parse}
        parsers = {**parsers, INIT_FROM: partial(_parse_init_from, declarations, parsers)}
    else:
        parameters, declarations, parsers = infer_declarations(root.child("parameters"), errors)
        if "parameters" in root.entries:
            root = replace(root, value=root.entries | {"parameters": parameters})
        tables = TableLoader({}, stored)
    errors.expected_sections = _expected_sections(declarations, game)

    # The models check every section but `parameters` and `evaluate.rules`, which come next.
    model = SpaceFile if agent.can_play else CommandSpaceFile
    file = model.read(root, "the file", errors, game=game, parameters=declarations)
    program, objective = None, _read_objective(file.objective)
    if isinstance(file, CommandSpaceFile):
        program = read_program(file, root, path, declarations, objective, errors, stored_program)
        if file.budget.reference_time:
            message = "reference_time: a command's work cannot be counted; give it a time"
            errors.add(root.child("budget").location, message)
        agent = agent.with_program(program)
    grid = GridReader(declarations, parsers, errors).read(file.parameters, file.constraints)
    if not errors:  # else a parameter may only seem to be unused
        for name, message in _unused_parameters(agent, game, program, grid, file.parameters):
            errors.add(file.parameters.child(name).location, f"{name}: {message}")

    learns = agent.may_learn(partial(grid.values_of, declarations=declarations))
    evaluation = _read_evaluation(file, game, learns, tables, errors)
    named_rules = set(file.evaluate.rules.entries)
    grid, evaluation = _with_shared_rules(game, grid, evaluation, file)
    grid = replace(grid, fixed=tables.with_tables(grid.fixed, evaluation.rules))
    evaluation = replace(evaluation, rules=tables.with_tables(evaluation.rules, grid.fixed))
    study = file.name or errors.parse(YamlNode(root.location, path.stem), "name", parse_name)
    space = Space(
        name=study or "",
        game=game_name,
        agent=file.agent,
        grid=grid,
        budget=_read_budget(file.budget, root.child("budget"), errors) if learns else Budget(),
        evaluation=evaluation,
        objective=objective,
        strategy=file.strategy,
        repeats=file.repeats,
        seed=file.seed,
        multiplier=file.multiplier,
        cost=_declared_cost(file.cost, root.child("cost")),
        path=str(path),
        text=text,
        overrides=override_texts,
        tables=tables.loaded,
        program=program,
        ranked_at=file.objective.at,
    )
    if not errors:
        try:
            space = replace(
                space, tables=tables.loaded | networks.manifests(architecture_jobs(space))
            )
        except InputError as error:
            errors.add(file.parameters.child(NETWORK).location, f"{NETWORK}: {error}")
    if stored_tables is None and not errors:  # a stored study must open, whatever its space says
        for name, message in [*_idle_axes(space), *run_together_values(file.parameters, program)]:
            errors.add(file.parameters.child(name).location, f"{name}: {message}")
    errors.raise_if_any()

    # What is left can be checked only on a whole space.
    if space.configurations == 0:
        location = root.child("constraints").location
        message = "no configuration meets the constraints; loosen one"
        if not space.grid.count.is_exact:
            message = (
                "the constraints leave too few configurations to find by sampling, if any; "
                "narrow the axes"
            )
        errors.abort(location, message)
    for keys, conflict in _conflicts(space, named_rules):
        errors.add(root.child(*keys).location, f"{keys[-1]}: {conflict}")
    errors.raise_if_any()
    return space


def overridden_document(
    text: str, path: Path, overrides: Mapping[str, str], errors: ErrorCollector
) -> YamlNode:
    """Returns the tree of a space file's `text`, with the YAML of each of `overrides` in place."""
    root = document.parse_document(text, path, errors, "a space file", "game: hive")
    for key, value in overrides.items():
        node = document.parse_yaml(value, f"--set {key}", errors, is_file=False)
        root = _with_override(root, _key_path(key, root), node)
    return root


def _key_path(key: str, root: YamlNode) -> list[str]:
    """Returns the keys from `root` to what `--set` names. A bare name may be a parameter.

    A command's parameter may have dots in its name.
    """
    path = [identifier(part) for part in key.split(".")]
    rest, written = path[1:] if path[0] == "parameters" else path, root.child("parameters").entries
    for length in range(len(rest), 1, -1):
        if (name := ".".join(rest[:length])) in written:
            return ["parameters", name, *rest[length:]]
    if path[0] in CommandSpaceFile.model_fields:
        return path
    is_command = root.entries.keys() & {"command", "function"}
    return ["parameters", ".".join(path)] if len(path) == 1 or is_command else path


def _with_override(node: YamlNode, path: list[str], value: YamlNode) -> YamlNode:
    if not path:
        return value
    key, *rest = path
    child = node.entries.get(key, YamlNode(SourceLocation(value.location.source), ""))
    if key == "budget":
        child = models.budget_limits(child)
    return replace(node, value=node.entries | {key: _with_override(child, rest, value)})


def _read_agent(root: YamlNode, errors: ErrorCollector) -> AgentSpec:
    declaration = models.STUDY_SETTINGS["agent"]
    node = root.entries.get("agent")
    name = node and errors.parse(node, "agent", partial(parse_setting, declaration=declaration))
    return AGENTS[str(name or declaration.default)]


def _read_game(
    root: YamlNode, agent: AgentSpec, stored: Mapping[str, RecordTable], errors: ErrorCollector
) -> str:
    """Returns the game's name or manifest. A command's game is only a name, and is optional."""
    node = root.entries.get("game")
    if not agent.can_play:
        return (node and errors.parse(node, "game", parse_name)) or "an unnamed game"
    if node is None:
        errors.add(root.location, "the game is missing; add a line like 'game: hive'")
        return _FALLBACK_GAME
    game = errors.parse(node, "game", lambda t: stored.get(t) or read_game(node.location, t))
    if not game and ".py" in str(node.value).lower():  # its parameters would all seem to be wrong
        errors.raise_if_any()
    return game or _FALLBACK_GAME


def _parse_init_from(
    declarations: Mapping[str, Setting],
    parsers: models.Parsers,
    location: SourceLocation,
    text: str,
) -> str:
    located = {name: partial(parse, location) for name, parse in parsers.items()}
    return str(parse_checkpoint_ref(text, declarations, located) or NO_CHECKPOINT)


def _expected_sections(parameters: Mapping[str, Setting], game: GameSpec) -> dict[str, str]:
    command_keys = CommandSpaceFile.model_fields.keys() - SpaceFile.model_fields.keys()
    rules = declared_settings(game.rule_settings).keys()
    return (
        dict.fromkeys(SpaceFile.model_fields, AT_TOP_LEVEL)
        | dict.fromkeys(models.EvaluateSection.model_fields, "under 'evaluate'")
        | dict.fromkeys(BudgetSection.model_fields, "under 'budget'")
        | dict.fromkeys(command_keys, "at the top level, beside 'agent: command'")
        | dict.fromkeys(CostSection.model_fields, "under 'cost'")
        | dict.fromkeys(parameters, "under 'parameters'")
        | dict.fromkeys(rules, "under 'evaluate.rules'")
        | dict.fromkeys(rules & parameters.keys(), "under 'parameters' or 'evaluate.rules'")
    )


def _unused_parameters(
    agent: AgentSpec, game: GameSpec, program: Program | None, grid: Grid, parameters: YamlNode
) -> Iterator[tuple[str, str]]:
    """Yields each parameter that is written but never read, and a message.

    As an axis, it would repeat one design under several names.
    """
    if program:
        used = program.placeholders | {name for axis in grid.axes.values() for name in axis.when}
        used = used.union(*(constraint.names for constraint in grid.constraints))
        for name in parameters.entries.keys() - used:
            yield name, f'the command does not take it; add "{{{name}}}" to it'
    values_of = partial(grid.values_of, declarations=agent.parameters(game))
    for name, intended in agent.unused_parameters(game, values_of).items():
        axis = grid.axes.get(name)
        # A fixed value does no harm, unless it was meant for AlphaZero's parameter.
        if name in parameters.entries and (not axis.when if axis else intended):
            fix = f"AlphaZero's is '{intended}'" if intended else "remove it, or add a 'when'"
            yield name, f"none of the listed players reads it; {fix}"


def _idle_axes(space: Space) -> Iterator[tuple[str, str]]:
    """Yields each axis whose values would all give the same trial, and a message."""
    grid, declarations = space.grid, space.declarations
    # An axis that a condition or a constraint reads selects designs, and so is not idle.
    selecting = {name for axis in grid.axes.values() for name in axis.when}
    selecting = selecting.union(*(constraint.names for constraint in grid.constraints))
    for name, axis in grid.axes.items():
        if len(axis.values) < 2 or name in selecting:
            continue
        fix = "and its trials would only repeat each other; give it one value"
        if name in space.game_spec.unread:
            lacks = ", whose file lists no SYMMETRIES" if isinstance(space.game, Manifest) else ""
            yield name, f"it changes nothing in this game{lacks}, {fix}"
            continue
        networks = [space.manifests.get(str(each)) for each in space.values_of(NETWORK)]
        if name in BUILD_PARAMETERS and networks:
            if all(each and name not in NetworkManifest.read(each).reads for each in networks):
                yield name, f"no network's function takes it, {fix}"
            if any(networks):  # a user's function may read it wherever ours does not
                continue
        unread_if = declarations[name].unread_if
        others = [other for other in dict(unread_if) if other in declarations]
        designs = grid.weighted_designs([name, *others], MAX_CHECKED_DESIGNS) if others else ()
        causes = [
            [
                (other, values[other])
                for other, value in unread_if
                if (values.get(other) if value == NONZERO else values.get(other) == value)
            ]
            for values in (
                {**space.defaults, **grid.fixed, **each} for each in designs if name in each
            )
        ]
        if causes and all(causes):
            where = dict.fromkeys(format_params(dict(each[:1])) for each in causes)
            yield name, f"it changes nothing with {' or '.join(where)}, {fix}"


def _read_evaluation(
    file: SpaceFile, game: GameSpec, learns: bool, tables: TableLoader, errors: ErrorCollector
) -> Evaluation:
    """Returns the evaluation, which always plays random and the objective's opponent."""
    section = file.evaluate
    rules_model = models.settings_model(declared_settings(game.rule_settings), tables.parsers)
    keys = section.model_fields_set - set(() if learns else LEARNER_SETTINGS)
    values = {"opening_plies": game.opening_plies} | {key: getattr(section, key) for key in keys}
    return replace(
        settings_from(Evaluation, values),
        opponents=tuple(dict.fromkeys([RANDOM, *section.opponents, file.objective.opponent])),
        rules=dict(rules_model.read(section.rules, "evaluate.rules", errors)),
    )


def _with_shared_rules(
    game: GameSpec, grid: Grid, evaluation: Evaluation, file: SpaceFile
) -> tuple[Grid, Evaluation]:
    """Gives training and evaluation alike each of a game's own rules that only one of them sets."""
    fixed, rules = dict(grid.fixed), dict(evaluation.rules)
    for name in set(game.own_rules) & fixed.keys():
        if name not in file.evaluate.rules.entries:
            rules[name] = fixed[name]
        elif name not in file.parameters.entries:
            fixed[name] = rules[name]
    return replace(grid, fixed=fixed), replace(evaluation, rules=rules)


def _read_objective(section: models.ObjectiveSection) -> Objective:
    implied = None if section.metric in RATE_METRICS else usual_direction(section.metric)
    return Objective(section.metric, section.opponent, section.direction or implied)


def _read_budget(section: BudgetSection, node: YamlNode, errors: ErrorCollector) -> Budget:
    limits = models.budget_limits(node).entries.values()
    if not isinstance(node.value, list) and all(limit.value == "" for limit in limits):
        errors.add(node.location, "the budget is missing; add a line like 'budget: {time: 10s}'")
    return Budget(section.time, section.iterations, section.reference_time)


def _declared_cost(section: CostSection | None, node: YamlNode) -> DeclaredCost | None:
    for key, unit_seconds in models.SECONDS_PER_COST_UNIT.items():
        if section and (formula := getattr(section, key)):
            time = TimeFormula(formula, unit_seconds, node.child(key).location)
            return DeclaredCost(time, section.energy, section.power, section.source)
    return None


def _conflicts(space: Space, named_rules: Container[str]) -> Iterator[tuple[tuple[str, ...], str]]:
    """Yields the values that are each allowed but do not go together: a key's path and a message.

    `named_rules` has the evaluation's rules that the space gives a value.
    """
    game = space.game_spec
    rules = declared_settings(game.rule_settings)
    if space.strategy == GRID:
        others = ", ".join(name for name in STRATEGIES if name != GRID)
        fix = f"add 'points: 3', or choose a strategy that takes any value in it: {others}"
        for name in space.grid.continuous_axes:
            yield ("parameters", name), f"a grid needs either 'points' or 'step' in a range; {fix}"
    elif space.has_local_origins:
        fix = "use the strategy grid, or start from another study's trials, written STUDY/"
        yield ("parameters", INIT_FROM), f"{space.strategy} might never run the origin; {fix}"
    for name, declaration in rules.items():
        is_shared = declaration.table_schema or name in game.own_rules
        if is_shared and name in space.axes and name not in named_rules:
            fix = f"name the one that all designs are tested on, in evaluate.rules.{name}"
            yield ("parameters", name), f"it is an axis, so {fix}"
    if game.own_rules and (mistake := _untestable_network(space)):
        yield ("evaluate", "rules"), mistake
    if game.rule_conflicts:
        for name, conflict in game.rule_conflicts(space.evaluation.rules):
            yield ("evaluate", "rules", name), conflict
        for design in space.grid.weighted_designs(rules, MAX_CHECKED_DESIGNS):
            for name, conflict in game.rule_conflicts({**space.grid.fixed, **design}):
                yield ("parameters", name), conflict
    if space.ranked_at and (mistake := _horizon_mistake(space, space.ranked_at)):
        yield ("objective", "at"), mistake
    if space.has_local_origins:
        for design in itertools.islice(space.grid, MAX_CHECKED_DESIGNS):
            if mistake := _twin_mistake(space, Run(design, 0)):
                yield ("parameters", INIT_FROM), mistake
                break


def _untestable_network(space: Space) -> str | None:
    """Returns why a design's network cannot play under the evaluation's own rules, or None."""
    game = space.game_spec
    tested_on = {name: space.evaluation.rules[name] for name in game.own_rules}
    for job in architecture_jobs(space):
        values = {**space.defaults, **job.parameters}
        trained, tested = (game.shape(each) for each in (values, {**values, **tested_on}))
        assert isinstance(trained, GridShape) and isinstance(tested, GridShape)
        fits_any_size = values["heads"] != "dense" and not isinstance(values[NETWORK], Manifest)
        has_same_planes = (trained.planes, trained.action_planes) == (
            tested.planes,
            tested.action_planes,
        )
        if trained != tested and not (fits_any_size and has_same_planes):
            trained_on = format_params({name: values[name] for name in tested_on})
            return (
                f"a network trained with {trained_on} cannot play with {format_params(tested_on)}. "
                "Only ours with convolutional heads fits another size of board, and the same planes"
            )
    return None


def _horizon_mistake(space: Space, at: TrainingLength) -> str | None:
    """Returns why the designs of `space` cannot be ranked `at` that training, or None."""
    if not all(agent.learns for agent in space.agent_spec.agents_used(space.values_of)):
        return "some of its designs learn nothing, and so have no learning curve; remove it"
    if space.evaluation.league_games:
        return "a league ranks the designs as they are; remove one of the two"
    if at.seconds and not (space.budget.seconds or space.budget.reference_seconds):
        return "the budget has no time; write a multiple of it, like 8x"
    if at.multiple and at.multiple < 1:
        return "it must be at least the budget, 1x"
    if space.horizon > 2**MAX_DOUBLINGS:
        return f"it may be at most {2**MAX_DOUBLINGS:,} times the budget"
    if space.horizon > 1 and space.evaluation.checkpoints < MIN_CURVE_CHECKPOINTS:
        return f"that needs a learning curve; raise evaluate.checkpoints to {MIN_CURVE_CHECKPOINTS}"
    return None


def _twin_mistake(space: Space, run: Run) -> str | None:
    """Returns why a run cannot start from its twin in this space, or None if it can or has none."""
    ref = space.checkpoint_ref(run)
    if ref is None or ref.study or ref.trial is not None:
        return None
    twin, last = space.twin(run), space.evaluation.checkpoints
    values = {**space.defaults, **space.grid.fixed, **twin.design}
    changes = {**ref.changes, INIT_FROM: NO_CHECKPOINT}
    if ref.checkpoint and ref.checkpoint > last:
        return f"{ref}: the last checkpoint is {last}; raise evaluate.checkpoints"
    if twin not in space or not changes.items() <= values.items():
        wanted = format_params({**twin.design, **changes})
        return f"{ref}: the space has no design with {wanted}; add it, or name its STUDY/"
    reason = weights_mismatch(space.job(twin), space.job(run))
    return reason and f"{ref}: {reason}"
