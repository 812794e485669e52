"""Builds the JSON Schema of space files, for editors, from the models that check them.

The schema knows only the usual spelling of each key and value, so `plan` has the last word.
"""

from typing import Any, TypeAlias

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema, NoDefault

from engines.agents import AGENTS
from engines.games import GAMES
from engines.settings import Setting, declared_settings
from explore.space.models import (
    STUDY_SETTINGS,
    AxisSection,
    CommandSpaceFile,
    json_type,
    settings_model,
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
