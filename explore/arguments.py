"""Checks the arguments of the commands that play games, and finds the agents that they name."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from engines.contenders import Contender, name_of
from engines.games import spec_of
from engines.protocol import Evaluation
from engines.settings import Setting, Values, declared
from engines.tables import Table
from engines.words import identifier
from explore.agent_names import TrialName, parse_agent
from explore.errors import InputError
from explore.space.document import Checker, Node, Place
from explore.space.games import read_game, runnable
from explore.space.tables import Tables
from explore.store.location import Location


class Entrant(NamedTuple):
    name: str  # the one way to write it
    contender: Contender
    evaluation: Evaluation | None  # its study's, if it is a trial


def checked(name: str, value: object, declaration: Setting) -> Any:
    checker = Checker()
    parsed = checker.setting(Node(Place(""), str(value)), name, declaration)
    checker.finish()
    return parsed


def checked_game(text: object) -> str:
    """A study's passport is taken as it is, once its game has been found unchanged."""
    checker = Checker()
    if isinstance(text, Table):
        return runnable(text)
    game = checker.parsed(Node(Place(""), str(text)), "GAME", partial(read_game, Place("")))
    checker.finish()
    return game or ""


def checked_rules(game: str, given: Mapping[str, object], usual: Values | None = None) -> Values:
    """The `usual` ones have been checked, and stand where none is given."""
    checker, spec = Checker(), spec_of(game)
    tables = Tables(known := declared(spec.rule_settings))
    checker.readers = tables.readers
    nodes = {identifier(key): Node(Place("--set"), str(value)) for key, value in given.items()}
    rules = checker.settings(checker.mapping(Node(Place(""), nodes), "the rules", known), known)
    checker.finish()
    rules = tables.filled(rules | {k: v for k, v in (usual or {}).items() if k not in nodes}, {})
    for name, conflict in spec.rule_conflicts(rules) if spec.rule_conflicts else ():
        checker.note(Place("--set"), f"{name}: {conflict}")
    checker.finish()
    return rules


def find_entrant(text: str, game: str, db: Location, study: str | None, out: Location) -> Entrant:
    try:
        agent = parse_agent(spec_of(game), text)
    except ValueError as error:
        raise InputError(str(error)) from None
    if not isinstance(agent, TrialName):
        return Entrant(name_of(agent), agent, None)
    from explore.store.models import load_model  # SQLAlchemy is slow to import

    model = load_model(db, study, Path(out), game, agent)
    return Entrant(str(agent), model, model.evaluation)
