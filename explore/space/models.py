"""The pydantic models that validate space files, and the base that profiles and rosters share.

A model is given the nodes of a YAML mapping, and each field parses its own node's text. So a
mistake has a line, and a value may be typed in any way that `explore.units` reads. The JSON Schema
for editors comes from the same models. It knows only the usual spelling of each key and value, so
`plan` has the last word.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, ClassVar, Literal, Self, TypeAlias

import pydantic
from pydantic import BeforeValidator, Field, PlainValidator, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, NoDefault

from engines.agents import AGENTS
from engines.command import GRACE_SECONDS, ProgramNeeds
from engines.games import GAMES
from engines.jobs import Evaluation
from engines.player_specs import RANDOM
from engines.result_names import opponent_name
from engines.settings import Setting, Value, declared_settings
from engines.tables import identifier
from explore.space.document import ErrorCollector, SourceLocation, YamlNode
from explore.space.expressions import Constraint, Formula
from explore.space.grid import DEFAULT_POINTS, MAX_AXIS_VALUES
from explore.space.references import parse_opponent
from explore.strategies import GRID, STRATEGIES
from explore.units import (
    parse_direction,
    parse_duration,
    parse_energy,
    parse_name,
    parse_power,
    parse_setting,
    parse_training_length,
)
from measure.objective import MAXIMIZE, MINIMIZE, RATE_METRICS, usual_direction
from measure.units import TrainingLength

STUDY_SETTINGS = {
    "game": Setting(
        "hive",
        "The game, or [your own](custom.md). Required, unless the agent is `command`.",
        choices=tuple(GAMES),
    ),
    "agent": Setting("alphazero", "The kind of engine that is explored.", choices=tuple(AGENTS)),
    "strategy": Setting(
        GRID, "How designs are [chosen](spaces.md#strategies).", choices=tuple(STRATEGIES)
    ),
    "repeats": Setting(1, "Seeds for each configuration.", low=1, high=1_000_000),
    "multiplier": Setting(
        1,
        "The combinations of other settings that the file does not list. `forecast` counts each "
        "run this many times, and `run` once.",
        low=1,
        high=10**15,
    ),
    "seed": Setting(0, "Seeds the trials and the evaluation's openings.", low=0, high=2**32 - 1),
}
OBJECTIVE_SETTINGS = {
    "metric": Setting(
        "win_rate",
        "What designs are ranked by. A score counts a draw as half a win.",
        choices=RATE_METRICS,
    ),
    "direction": Setting(
        MAXIMIZE,
        "Makes `metric` [any number that a command reports](trainers.md#any-metric). It may be "
        "left out for a name such as `loss` or `elo`.",
        choices=(MAXIMIZE, MINIMIZE),
    ),
    "at": Setting(
        "1x",
        "The training [at which designs are ranked](extrapolation.md#searching-for-the-long-run): "
        "a multiple of the budget, or a time.",
    ),
}
SECONDS_PER_COST_UNIT = {"node_seconds": 1, "node_minutes": 60, "node_hours": 3600}

# Parsers for the settings whose text has a meaning of its own, such as a file's name, by setting.
Parsers: TypeAlias = Mapping[str, Callable[[SourceLocation, str], Value]]


class Section(pydantic.BaseModel):
    """A mapping in a file. Use `read` to make one."""

    model_config = pydantic.ConfigDict(
        extra="forbid", frozen=True, defer_build=True, arbitrary_types_allowed=True
    )
    message_names: ClassVar[Mapping[str, str]] = {}  # for keys that messages call something else

    @classmethod
    def read(cls, node: YamlNode, label: str, errors: ErrorCollector, **context: Any) -> Self:
        """Validates a mapping. A field with a mistake takes its default, so reading can go on.

        Messages call the mapping `label`. `context` is what the fields' validators need to know,
        such as the `game`, and if a field is required, what it is `required_by`.
        """
        before, context = len(errors), context | {"errors": errors}
        nodes = errors.known_entries(node, label, cls.model_fields)
        try:
            section = cls.model_validate(nodes, context=context)
        except pydantic.ValidationError as error:
            for detail in error.errors():
                key = str(detail["loc"][0])
                if detail["type"] == "missing":
                    message = f"'{key}' is missing, and {context['required_by']} needs it"
                    errors.add(node.location, message)
                else:
                    name = cls.message_names.get(key, key)
                    errors.add(detail["input"].location, f"{name}: {detail['ctx']['error']}")
                    nodes.pop(key, None)
            with suppress(pydantic.ValidationError):  # a required field has no default
                return cls.model_validate(nodes, context=context)
            return cls.model_construct()
        if len(errors) == before and node.value != "":
            for culprit, message in section.conflicts():
                errors.add((node.child(culprit) if culprit else node).location, message)
        return section

    def conflicts(self) -> Iterator[tuple[str | None, str]]:
        """Yields each mistake between valid fields: the key to point at, if any, and a message."""
        return iter(())


def parsed_by(parse: Callable[[str], Any], json_type: Any = str | float) -> PlainValidator:
    """Returns a validator that reads a scalar with `parse`. Editors expect `json_type`."""
    return PlainValidator(lambda node: parse(node.text()), json_schema_input_type=json_type)


def declared_as(declaration: Setting) -> PlainValidator:
    """Returns a validator that reads a scalar as `declaration` says."""
    return parsed_by(lambda text: parse_setting(text, declaration), json_type(declaration))


def json_type(declaration: Setting) -> Any:
    """Returns the type, with its range or choices, of a setting's usual spelling."""
    if declaration.choices:
        return Literal[declaration.choices]
    return Annotated[type(declaration.default), Field(ge=declaration.low, le=declaration.high)]


def unparsed(json_type: Any) -> PlainValidator:
    """Returns a validator that keeps the node, for a value whose type depends on other keys."""
    return PlainValidator(lambda node: node, json_schema_input_type=json_type)


def nested(model: type[Section]) -> PlainValidator:
    """Returns a validator that reads a mapping as `model`."""

    def read(node: YamlNode, info: pydantic.ValidationInfo) -> Section:
        return model.read(node, str(info.field_name), **info.context or {})

    return PlainValidator(read, json_schema_input_type=model)


def setting_parser(
    name: str, declaration: Setting, parsers: Parsers, location: SourceLocation
) -> Callable[[str], Value]:
    """Returns the parser for a setting that is written at `location`: its own, or the usual one."""
    if name in parsers:
        return partial(parsers[name], location)
    return partial(parse_setting, declaration=declaration)


def settings_model(declarations: Mapping[str, Setting], parsers: Parsers | None = None) -> Any:
    """Returns a Section class with a field for each of `declarations`."""

    def field(name: str, declaration: Setting) -> Any:
        def read(node: YamlNode) -> Value:
            return setting_parser(name, declaration, parsers or {}, node.location)(node.text())

        validator = PlainValidator(read, json_schema_input_type=json_type(declaration))
        return Annotated[Any, validator], Field(declaration.default, description=declaration.help)

    fields = {name: field(name, declaration) for name, declaration in declarations.items()}
    return pydantic.create_model("Settings", __base__=Section, **fields)


def _parsed_with(key: str, parse: Callable[[str, Any], Any], json_type: Any) -> PlainValidator:
    """Returns a validator that gives `parse` a scalar's text, and the `key` of the context."""
    return PlainValidator(
        lambda node, info: parse(node.text(), info.context[key]), json_schema_input_type=json_type
    )


def _opponent_items(node: YamlNode) -> list[YamlNode]:
    """Joins what YAML has cut at the comma of `[uct:simulations=5, exploration=1]`."""
    names: list[YamlNode] = []
    for item in node.items:
        is_setting = isinstance(item.value, str) and re.match(r"[\w-]+\s*=", item.value)
        if is_setting and names and isinstance(names[-1].value, str):
            item = YamlNode(names[-1].location, f"{names.pop().value},{item.value}")
        names.append(item)
    if not names:
        raise ValueError("the list is empty; write [random]")
    return names


def budget_limits(node: YamlNode) -> YamlNode:
    """Returns a budget as a mapping: `budget: 10s` is short for `budget: {time: 10s}`."""
    return replace(node, value={"time": node}) if isinstance(node.value, str) else node


def _without_empty_limits(node: YamlNode) -> YamlNode:
    """Returns a budget without its empty limits, which are how `--set` takes one away."""
    limits = budget_limits(node).entries.items()
    kept = {k: n for k, n in limits if n.value != "" or k not in BudgetSection.model_fields}
    return node if isinstance(node.value, list) else replace(node, value=kept)


def _parse_metric(text: str) -> str:
    """Returns a rate's name in its one spelling, and any other name as it is written."""
    return identifier(text) if identifier(text) in RATE_METRICS else parse_name(text)


def _parse_maximize(text: str) -> None:
    if parse_direction(text) != MAXIMIZE:
        raise ValueError("a rate of wins is always maximized; only a command has other metrics")


_EMPTY = YamlNode(SourceLocation(""), "")
_TEXTS = str | list[str]
Name = Annotated[str | None, parsed_by(parse_name)]
Seconds = Annotated[float, parsed_by(parse_duration)]
Watts = Annotated[float | None, parsed_by(parse_power)]
_Opponent = Annotated[str, _parsed_with("game", lambda text, game: parse_opponent(game, text), str)]
_Constraint = Annotated[Constraint, _parsed_with("parameters", Constraint, str)]
_Formula = Annotated[Formula | None, _parsed_with("parameters", Formula, str | float)]
_Mapping = Annotated[YamlNode, unparsed(dict)]


class AxisSection(Section):
    """An axis that is written as a mapping: a list of choices, or a range of numbers."""

    choices: Annotated[YamlNode | None, unparsed(list)] = None
    low: Annotated[YamlNode | None, unparsed(float)] = None
    high: Annotated[YamlNode | None, unparsed(float)] = None
    points: Annotated[int, declared_as(Setting(1, low=1, high=MAX_AXIS_VALUES))] = DEFAULT_POINTS
    step: Annotated[YamlNode | None, unparsed(float)] = None
    log: Annotated[bool, declared_as(Setting(False))] = False
    when: _Mapping = Field(default_factory=lambda: _EMPTY)


class BudgetSection(Section):
    """How long each trial trains: until whichever limit comes first."""

    message_names: ClassVar = {"time": "budget"}

    time: Annotated[float | None, parsed_by(parse_duration)] = None
    iterations: Annotated[int | None, declared_as(Setting(1, low=1, high=1_000_000_000))] = None
    reference_time: Annotated[float | None, parsed_by(parse_duration)] = None


class EvaluateSection(settings_model(declared_settings(Evaluation))):  # type: ignore[misc]
    """How every checkpoint is tested."""

    opponents: Annotated[
        list[_Opponent], BeforeValidator(_opponent_items, json_schema_input_type=_TEXTS)
    ] = Field(default_factory=list)
    rules: _Mapping = Field(default_factory=lambda: _EMPTY)


class ObjectiveSection(settings_model({"metric": OBJECTIVE_SETTINGS["metric"]})):  # type: ignore[misc]
    """What designs are ranked by."""

    direction: Annotated[str | None, parsed_by(_parse_maximize, str)] = None
    opponent: _Opponent = RANDOM
    at: Annotated[TrainingLength | None, parsed_by(parse_training_length, str)] = Field(
        None, description=OBJECTIVE_SETTINGS["at"].help
    )


class CommandObjectiveSection(ObjectiveSection):
    """What a command's designs are ranked by: any number that it reports, against any opponent."""

    metric: Annotated[str, parsed_by(_parse_metric, str)] = Field(
        RATE_METRICS[0], description=OBJECTIVE_SETTINGS["metric"].help, examples=list(RATE_METRICS)
    )
    direction: Annotated[str | None, parsed_by(parse_direction, Literal[MAXIMIZE, MINIMIZE])] = (
        Field(None, description=OBJECTIVE_SETTINGS["direction"].help)
    )
    opponent: Annotated[str, parsed_by(lambda text: opponent_name(parse_name(text)), str)] = RANDOM

    def conflicts(self) -> Iterator[tuple[str | None, str]]:
        if self.metric not in RATE_METRICS and not (self.direction or usual_direction(self.metric)):
            fix = "add 'direction: maximize' or 'direction: minimize'"
            yield "metric", f"metric: is a higher {self.metric} better, or a lower? To say, {fix}"


class CostSection(Section):
    """What a run is said to cost, with nothing measured."""

    node_seconds: _Formula = None
    node_minutes: _Formula = None
    node_hours: _Formula = None
    energy: Annotated[float | None, parsed_by(parse_energy)] = None
    power: Watts = None
    source: Name = None

    def conflicts(self) -> Iterator[tuple[str | None, str]]:
        if len(self.model_fields_set & SECONDS_PER_COST_UNIT.keys()) != 1:
            yield None, f"cost: give a run's time as one of {', '.join(SECONDS_PER_COST_UNIT)}"
        if self.energy and self.power:
            yield None, "cost: give 'energy' or 'power', not both"


class NeedsSection(settings_model(declared_settings(ProgramNeeds))):  # type: ignore[misc]
    """What is reserved for each run of a command."""


class SpaceFile(settings_model(STUDY_SETTINGS)):  # type: ignore[misc]
    """A space file. Its validators need the `game` and the declarations of the `parameters`."""

    message_names: ClassVar = {"constraints": "constraint"}

    game: Annotated[YamlNode | None, unparsed(str)] = Field(
        None, description=STUDY_SETTINGS["game"].help, examples=list(GAMES)
    )
    name: Name = Field(None, description="The study's. Default: the file's.")
    parameters: _Mapping = Field(
        default_factory=lambda: _EMPTY, description="One value is fixed, and more are an axis."
    )
    constraints: Annotated[
        list[_Constraint], BeforeValidator(lambda node: node.items, json_schema_input_type=_TEXTS)
    ] = Field(default_factory=list)
    budget: Annotated[
        BudgetSection,
        nested(BudgetSection),
        BeforeValidator(_without_empty_limits, json_schema_input_type=str | float | BudgetSection),
    ] = Field(default_factory=BudgetSection, description="Of each trial.")
    evaluate: Annotated[EvaluateSection, nested(EvaluateSection)] = Field(
        default_factory=EvaluateSection
    )
    objective: Annotated[ObjectiveSection, nested(ObjectiveSection)] = Field(
        default_factory=ObjectiveSection
    )
    cost: Annotated[CostSection | None, nested(CostSection)] = None


class CommandSpaceFile(SpaceFile):
    """A space file whose agent is `command`, which has five more keys."""

    command: Annotated[YamlNode | None, unparsed(str | list[Any])] = Field(
        None, description="What `agent: command` runs."
    )
    function: Annotated[YamlNode | None, unparsed(str)] = Field(
        None, description="A Python function to run in place of a command, as in `train.py:train`."
    )
    objective: Annotated[CommandObjectiveSection, nested(CommandObjectiveSection)] = Field(
        default_factory=CommandObjectiveSection
    )
    guard: Annotated[YamlNode | None, unparsed(str | list[str])] = Field(
        None, description="Files that must not change in mid-study. By default, the command's."
    )
    needs: Annotated[NeedsSection, nested(NeedsSection)] = Field(default_factory=NeedsSection)
    grace: Seconds = Field(
        GRACE_SECONDS, description="From a command's budget until it is stopped."
    )


SCHEMA_FILE_NAME = "space.schema.json"
Schema: TypeAlias = dict[str, Any]


class _SchemaGenerator(GenerateJsonSchema):
    """Leaves out titles, which would only repeat the keys, and defaults of None."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def get_default_value(self, schema: Any) -> Any:
        default = super().get_default_value(schema)
        return NoDefault if default is None else default


def space_schema() -> Schema:
    """Returns the JSON Schema of space files, with a case for each built-in game and agent."""
    schema = _schema_of(CommandSpaceFile)
    definitions, axis = schema.pop("$defs"), _schema_of(AxisSection)
    references: dict[tuple[str, Setting], Schema] = {}  # most are shared by games and agents

    def reference(name: str, declaration: Setting) -> Schema:
        if (name, declaration) not in references:
            key = name + "_" * sum(other == name for other, _ in references)
            definitions[key] = _parameter_schema(declaration, axis)
            references[name, declaration] = {"$ref": f"#/definitions/{key}"}
        return references[name, declaration]

    cases = []
    for game_name, game in GAMES.items():
        rules = _schema_of(settings_model(declared_settings(game.rule_settings)))
        for agent_name, agent in AGENTS.items():
            if not agent.can_play:  # a command's parameters are its own
                continue
            parameters = {key: reference(key, each) for key, each in agent.parameters(game).items()}
            sections = {
                "parameters": {"properties": parameters, "additionalProperties": False},
                "evaluate": {"properties": {"rules": rules}},
            }
            cases.append({"if": _is_case(game_name, agent_name), "then": {"properties": sections}})
    return {"$schema": "http://json-schema.org/draft-07/schema#", **schema} | {
        "title": "An az-explore space file",
        "description": "What to try, how long each try may train, and how all are tested.",
        "allOf": cases,
        "definitions": definitions,
    }


def _schema_of(model: Any) -> Schema:
    return TypeAdapter(model).json_schema(
        ref_template="#/definitions/{model}", schema_generator=_SchemaGenerator
    )


def _is_case(game: str, agent: str) -> Schema:
    required = ["game"] if agent == STUDY_SETTINGS["agent"].default else ["game", "agent"]
    properties = {"game": {"const": game}, "agent": {"const": agent}}
    return {"properties": properties, "required": required}


def _parameter_schema(declaration: Setting, axis: Schema) -> Schema:
    """Returns the schema of one value, a list of values, or an `axis` mapping of such values."""
    value = _schema_of(json_type(declaration))
    choices = {"type": "array", "items": value}
    keys = axis["properties"] | {"choices": choices, "low": value, "high": value}
    if type(declaration.default) not in (int, float):
        keys = {key: keys[key] for key in ("choices", "when")}
    mapping = {"type": "object", "properties": keys, "additionalProperties": False}
    notes = {"description": declaration.help, "default": declaration.default}
    return {"anyOf": [value, choices, mapping], **notes}
