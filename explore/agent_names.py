"""Reads an agent as people write one: `random`, `uct:simulations=500` or `trial:7@0`.

The parsers raise ValueError with what is wrong and the likely fix.
"""

import re
from typing import NamedTuple

from engines.contenders import Classic, name_of
from engines.games import GAMES
from engines.games.spec import GameSpec
from engines.protocol import Evaluation
from engines.settings import Setting, Value, Values, declared, pick
from engines.words import identifier
from explore.errors import suggestion
from explore.values import parse_setting

_CHECKPOINT = re.compile(r"(\d{1,9})(?:@(\d{1,9}))?")
_TRIAL_SETTINGS = {key: declared(Evaluation)[key] for key in ("search", "simulations", "c_puct")}


class TrialName(NamedTuple):
    trial: int
    checkpoint: int | None  # None is the last
    searching: Values  # what differs from the study's evaluation

    def __str__(self) -> str:
        at = "" if self.checkpoint is None else f"@{self.checkpoint}"
        settings = "".join(f",{key}={value}" for key, value in sorted(self.searching.items()))
        return f"trial:{self.trial}{at}{settings}"


def parse_agent(game: GameSpec, text: str) -> Classic | TrialName:
    kind, *rest = re.split(r"[\s:,]+", re.sub(r"\s*([=@])\s*", r"\1", text).strip().rstrip(":,"))
    kind = identifier(kind)
    if classic := game.classics.get(kind):
        return pick(classic, _settings(kind, rest, declared(classic)))
    if homes := [name for name, other in GAMES.items() if kind in other.classics]:
        raise ValueError(f"{kind} plays only {' and '.join(homes)}")
    if kind != "trial":
        raise ValueError(f"unknown agent {text!r}; {suggestion(kind, [*game.classics, 'trial:7'])}")
    if not (rest and (numbers := _CHECKPOINT.fullmatch(rest[0]))):
        raise ValueError(f"{text!r} names no trial; write one like trial:7 or trial:7@0")
    checkpoint = None if numbers[2] is None else int(numbers[2])
    return TrialName(int(numbers[1]), checkpoint, _settings(kind, rest[1:], _TRIAL_SETTINGS))


def parse_opponent(game: GameSpec, text: str) -> str:
    """A classic opponent's name, in the one form that studies store."""
    agent = parse_agent(game, text)
    if isinstance(agent, TrialName):
        kinds = ", ".join(game.classics)
        raise ValueError(f"a trial cannot be a study's opponent; use one of: {kinds}")
    return name_of(agent)


def is_lone_setting(text: str) -> bool:
    return re.match(r"[\w-]+\s*=", text) is not None


def _settings(kind: str, pairs: list[str], known: dict[str, Setting]) -> Values:
    if pairs and not known:
        raise ValueError(f"{kind} has no settings; write just {kind}")
    values: dict[str, Value] = {}
    for pair in pairs:
        written, equals, value = pair.partition("=")
        key = identifier(written)
        if not equals:
            example = next(f"{name}={each.default}" for name, each in known.items())
            raise ValueError(f"{pair!r} is not a setting of {kind}; write one like {example}")
        if key not in known:
            raise ValueError(f"{kind} has no setting {written!r}; {suggestion(key, known)}")
        if key in values:
            raise ValueError(f"{kind}'s {key} is set twice; keep only one")
        try:
            values[key] = parse_setting(value, known[key])
        except ValueError as error:
            raise ValueError(f"{kind}'s {key}: {error}") from None
    return values
