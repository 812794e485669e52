"""External games: a user's file, an installed package's game, or one of OpenSpiel's.

Each is a few functions of a state (`functions`). Random games check those functions (`validation`),
and give the game a manifest, which identifies it in jobs and studies and is all that a plan or a
report needs. Only playing the game runs its code again, behind the usual kernels (`rules`) and the
usual encoding (`encoding`).

A *variant* is the game with a value for each of its own parameters. Its *parts* are its rules, its
symmetries, and each of its boards and action encodings. A part has a digest of what it did in the
random games, so an edit is noticed if it changes that, and only in the studies that used the part.
"""

import functools
import inspect
import itertools
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, make_dataclass
from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Any, NamedTuple

from engines.games.external.functions import (
    FILE,
    UNNAMED,
    Choices,
    GameFunctions,
    GameSource,
    Variant,
    load_functions,
    own_parameters,
)
from engines.games.spec import GameSpec, GridShape
from engines.settings import Setting, Value, Values, setting
from engines.tables import Manifest
from engines.user_code import ContractError, require

if TYPE_CHECKING:
    from engines.games.display import Renderer
    from engines.games.encoding import Encoding
    from engines.games.external.validation import GameStatistics
    from engines.games.game import Game

RULES, BOARD, ACTION_ENCODING, SYMMETRY = "rules", "board", "action_encoding", "symmetry"
_PYTHON_STEP_SECONDS, _COMPILED_STEP_SECONDS = 20e-6, 0.5e-6  # priors for the cost model


class _VariantFields(NamedTuple):
    """What a manifest holds on one variant."""

    values: dict[str, Value]  # of the game's own parameters
    max_plies: int
    plies: list[int]  # the shortest, the mean and the longest random game
    shapes: dict[str, dict[str, list[int]]]  # a GridShape's fields, by board and action encoding
    rules: str  # this and the rest are digests
    boards: dict[str, str]  # each covers the rules too
    action_encodings: dict[str, str]
    symmetry: str  # empty if it has none


class _ManifestFields(NamedTuple):
    """A manifest's content. Studies store it as JSON, under these field names."""

    kind: str  # this and the next two are as in GameSource
    name: str
    call: str
    sides: list[str]
    typical_moves: int
    is_compiled: bool
    has_squares: bool  # whether its moves have places on the board
    rules: Choices
    features: Choices
    variants: list[Any]  # the fields of each, with the default first


def game_manifest(source: GameSource) -> Manifest:
    """Loads and validates the game at `source`. Raises ContractError.

    The label, such as `connect_four#1f0c93ab`, ends with the digest of its default rules.
    """
    rules, features = own_parameters(source)
    measured = {each: _measure(source, each) for each in all_variants(source)}
    first, (default, statistics) = next(iter(measured.items()))
    game, by_rules = load_functions(source, first), dict[Variant, object]()
    for variant, (fields, found) in measured.items():
        played, where = (fields.rules, found.states), _variant_prefix(variant)
        is_alike = by_rules.setdefault(variant[: len(rules)], played) == played
        require(is_alike, f"{where}a feature must change neither the play nor a compiled state")
        names = [[*each.boards, *each.action_encodings] for each in (fields, default)]
        require(names[0] == names[1], f"{where}the boards and encodings must keep their names")
    info = _ManifestFields(
        source.kind,
        source.name,
        source.call,
        sides=list(game.SIDES),
        typical_moves=statistics.typical_moves,
        is_compiled=game.is_compiled,
        has_squares=bool(game.square or game.ACTION_ENCODINGS),
        rules=rules,
        features=features,
        variants=[fields._asdict() for fields, _ in measured.values()],
    )
    label = f"{_short_name(source)}#{default.rules}"
    return Manifest(label, json.dumps(info._asdict()), source.text)


def all_variants(source: GameSource) -> list[Variant]:
    """Returns the variants of the game at `source`, with the default first."""
    rules, features = own_parameters(source)
    choices = rules | features
    return [tuple(zip(choices, each, strict=True)) for each in itertools.product(*choices.values())]


def _variant_prefix(variant: Variant) -> str:
    """Returns the start of a message about `variant`."""
    return f"with {' '.join(f'{k}={v}'.lower() for k, v in variant)}: " if variant else ""


@functools.cache
def _measure(source: GameSource, variant: Variant) -> tuple[_VariantFields, "GameStatistics"]:
    """Validates one variant, and returns what a manifest holds on it and all that was measured."""
    found = validate_variant(source, variant)
    lengths, max_plies = found.lengths, int(load_functions(source, variant).MAX_PLIES)
    plies = [min(lengths), round(fmean(lengths)), max(lengths)]
    return _VariantFields(dict(variant), max_plies, plies, found.shapes, *found.digests), found


def validate_variant(source: GameSource, variant: Variant, *plies: int) -> "GameStatistics":
    """Calls `validate_game` on one variant of the game at `source`, and names it in an error."""
    from engines.games.external.validation import validate_game

    try:
        return validate_game(load_functions(source, variant), *plies)
    except ContractError as error:
        raise ContractError(f"{_variant_prefix(variant)}{error}") from error.__cause__


def _short_name(source: GameSource) -> str:
    """Returns the name for a label. A file called game.py takes its folder's name."""
    path = Path(source.name)
    name = (path.parent.name if path.stem == "game" else path.stem) if source.kind == FILE else ""
    return re.sub(r"[^\w.=-]+", "_", name or source.name).strip("_")[:40]


@dataclass(frozen=True, kw_only=True)
class ExternalGameSpec(GameSpec):
    """The spec of an external game, whose code is loaded only when the game is played."""

    label: str  # the manifest's
    source: GameSource
    variants: list[_VariantFields]

    def has_label(self, label: str) -> bool:
        # The first release ended a label with the digest of the game's only board.
        default = self.variants[0]
        return label.rpartition("#")[2] in (default.rules, *default.boards.values())

    def edits_since(self, stored: GameSpec, values: Values) -> list[str]:
        assert isinstance(stored, ExternalGameSpec)
        then, now = (_find_variant(each.variants, values) for each in (stored, self))
        return _edited_parts(then, now, values) if then and now else [RULES]

    def functions(self, values: Values, parts: tuple[str, ...] = ()) -> GameFunctions:
        """Returns the functions of the variant in `values`.

        Raises ContractError if they are gone, or if its rules or any of these `parts` have changed.
        """
        stored = _find_variant(self.variants, values)
        try:
            given = stored.values if stored else {}
            variant = tuple((k, given.get(k, each)) for k, each in all_variants(self.source)[0])
            current = _measure(self.source, variant)[0]
        except ContractError as error:
            raise ContractError(f"{self.source.name}: {error}") from None
        edited = _edited_parts(stored, current, values) if stored else [RULES]
        if RULES in edited:
            raise ContractError(
                f"{self.source.name} has other rules, and is no longer {self.label}"
            )
        if part := next((part for part in edited if part in parts), None):
            raise ContractError(f"{self.source.name} no longer has the {part} that was trained on")
        return load_functions(self.source, variant)

    def game(self, values: Values) -> "Game":
        from engines.games.external.rules import build_game

        own_rules = {
            name: values.get(name, self.variants[0].values[name]) for name in self.own_rules
        }
        is_for_training = SYMMETRY in values
        game = self.functions(values, (SYMMETRY,) if is_for_training else ())
        return build_game(game, values, own_rules)

    def game_like(self, played: "Game", other: GameSpec) -> "Game":
        """Returns this file's Game under the rules of `played`, which is the `other` file's."""
        from engines.games.external.rules import PLY_LIMIT

        rules = {**played.own_rules, "max_plies": int(played.kernels.rules[PLY_LIMIT])}
        is_alike = RULES not in self.edits_since(other, rules)
        require(is_alike, f"{self.source.name} does not have the rules of this match")
        return self.game(rules)

    def encoding(self, values: Values) -> "Encoding":
        from engines.games.external.encoding import build_encoding

        game = self.functions(values, (BOARD, ACTION_ENCODING))
        board = _chosen_name(game.BOARDS, BOARD, values)
        action_encoding = _chosen_name(game.ACTION_ENCODINGS or [UNNAMED], ACTION_ENCODING, values)
        return build_encoding(game, board, action_encoding, _shape(self.variants, values))

    def renderer(self, game: "Game") -> "Renderer":
        from engines.games.external.rules import TextRenderer

        return TextRenderer(game, self.functions(game.own_rules))

    def layout(self, values: Values) -> dict[str, str]:
        game = self.functions(values)
        board = _chosen_name(game.BOARDS, BOARD, values)
        observe = f"board `{board}`" if board else "`observe`"
        planes = f"`planes` is the game's {observe}, with its axis of planes moved to the front."
        moves = (
            "A move's dense output is its number. Else it is read at its `square`, or at the "
            "middle if the game has none, in the plane that counts that square's lower moves."
        )
        if name := _chosen_name(game.ACTION_ENCODINGS or [UNNAMED], ACTION_ENCODING, values):
            place, count = game.ACTION_ENCODINGS[name]
            moves = (
                f"The game's action encoding `{name}` gives a move's row, column and plane. In a "
                f"dense policy that is output (row × columns + column) × {count} + plane."
                + _quoted_docstring(place)
            )
        return {BOARD: planes + _quoted_docstring(game.BOARDS[board]), ACTION_ENCODING: moves}


def _quoted_docstring(function: Callable[..., object]) -> str:
    text = " ".join((inspect.getdoc(getattr(function, "py_func", function)) or "").split())
    return f' Its docstring: "{text}"' if text else ""


def _find_variant(variants: list[_VariantFields], values: Values) -> _VariantFields | None:
    wanted = {name: values.get(name, default) for name, default in variants[0].values.items()}
    return next((each for each in variants if each.values == wanted), None)


def _chosen_name(names: Iterable[str], parameter: str, values: Values) -> str:
    """Returns the value of `parameter`, whose default is the first of `names`."""
    return str(values.get(parameter, next(iter(names))))


def _edited_parts(then: _VariantFields, now: _VariantFields, values: Values) -> list[str]:
    """Returns the parts that a trial with these `values` would find changed."""
    if then.rules not in (now.rules, *now.boards.values()):  # as in `has_label`
        return [RULES]

    def digests(variant: _VariantFields) -> dict[str, str | None]:
        boards, encodings = variant.boards, variant.action_encodings
        return {
            BOARD: boards.get(_chosen_name(boards, BOARD, values)),
            ACTION_ENCODING: encodings.get(_chosen_name(encodings, ACTION_ENCODING, values)),
            SYMMETRY: variant.symmetry if values.get(SYMMETRY, True) else "",
        }

    return [part for part, digest in digests(then).items() if digest != digests(now)[part]]


def _shape(variants: list[_VariantFields], values: Values) -> GridShape:
    """Returns the encoding's sizes. A failed trial's board may be gone: it then has the first's."""
    shapes: Any = (_find_variant(variants, values) or variants[0]).shapes
    for parameter in (BOARD, ACTION_ENCODING):
        shapes = shapes.get(values.get(parameter)) or next(iter(shapes.values()))
    return GridShape(*shapes)


def external_spec(manifest: Manifest) -> ExternalGameSpec:
    """Returns the spec that `manifest` describes, without running any of the game's code."""
    return _cached_spec(str(manifest), manifest.content, manifest.text)


@functools.cache
def _cached_spec(label: str, content: str, text: str | None) -> ExternalGameSpec:
    info = _ManifestFields(**json.loads(content))
    variants = [_VariantFields(**each) for each in info.variants]
    default, max_plies = variants[0], max(each.max_plies for each in variants)
    limit = setting(
        max_plies, "It is a draw after so many plies.", low=1, high=max_plies, smoke_limit=30
    )
    representations: Choices = {
        name: list(digests)
        for name, digests in [(BOARD, default.boards), (ACTION_ENCODING, default.action_encodings)]
        if UNNAMED not in digests
    }

    def plies(values: Values) -> list[int]:
        measured = (_find_variant(variants, values) or default).plies
        return [min(each, int(values.get("max_plies", max_plies))) for each in measured]

    return ExternalGameSpec(
        package="engines.games.external",
        rules_version=1,  # its label tells versions apart
        unread=() if any(each.symmetry for each in variants) else (SYMMETRY,),
        sides=(info.sides[0], info.sides[1]),
        rule_settings=_settings_group(info.rules, ("max_plies", int, limit)),
        encoding_settings=_settings_group(representations | info.features),
        shape=functools.partial(_shape, variants),
        typical_plies=lambda values: plies(values)[1],
        ply_range=lambda values: (plies(values)[0], plies(values)[2]),
        typical_moves=info.typical_moves,
        step_seconds=_COMPILED_STEP_SECONDS if info.is_compiled else _PYTHON_STEP_SECONDS,
        defaults={} if info.has_squares else {"heads": "dense"},
        own_rules=tuple(info.rules),
        own_features=tuple(info.features),
        label=label,
        source=GameSource(info.kind, info.name, info.call, text),
        variants=variants,
        is_compiled=info.is_compiled,
    )


def _settings_group(choices: Choices, *others: tuple[str, type, Any]) -> type:
    """Returns a dataclass with a setting for each of `choices`, and with the fields in `others`."""
    fields = [(name, type(each[0]), _listed_setting(each)) for name, each in choices.items()]
    return make_dataclass("ExternalSettings", [*others, *fields], frozen=True)


def _listed_setting(values: list[Any]) -> Any:
    declaration = Setting(default := values[0])
    if isinstance(default, str):
        declaration = Setting(default, choices=tuple(values), may_gain_choices=True)
    elif not isinstance(default, bool):
        numbers = tuple(sorted(values))
        declaration = Setting(default, low=numbers[0], high=numbers[-1], numbers=numbers)
    return declaration.as_field()
