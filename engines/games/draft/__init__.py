"""The draft: each side places nine characters from its deck, and then they fight by themselves."""

from engines.contenders import CLASSICS, Greedy, by_kind
from engines.games.draft.settings import PLIES, DraftEncodingSettings, DraftRules, conflicts, shape
from engines.games.spec import GameSpec


class _Greedy(Greedy):
    """Makes the placement that would do best if the battle began at once."""

    def steps_a_move(self, moves: int, plies_left: float) -> float:
        return 2 * moves  # a battle for each


DRAFT = GameSpec(
    package=__name__,
    rules_version=1,
    sides=("First", "Second"),
    rule_settings=DraftRules,
    encoding_settings=DraftEncodingSettings,
    shape=shape,
    typical_plies=lambda values: PLIES,
    ply_range=lambda values: (PLIES, PLIES),
    typical_moves=160,
    step_seconds=0.25e-6,
    classics=CLASSICS | by_kind(_Greedy),
    opening_plies=0,
    rule_conflicts=conflicts,
)
