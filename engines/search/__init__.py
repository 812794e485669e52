"""Tree search, written once for every game, and the settings of the network-guided searches.

`guided` has PUCT and Gumbel search, which advance a batch of games on the trees in `tree`. `uct`
and `minimax` need no network, and search one game at a time in compiled code.
"""

from dataclasses import dataclass

from engines.settings import setting

SEARCHES = ("puct", "gumbel")
_UNDER_GUMBEL = {"search": ("gumbel",)}


@dataclass(frozen=True)
class SearchSettings:
    """The parameters of PUCT and Gumbel search."""

    search: str = setting(
        "puct",
        "AlphaZero's search, or Gumbel search, which learns from far fewer simulations.",
        choices=SEARCHES,
    )
    simulations: int = setting(
        16, "Simulations a move in training (AZ-Hive: 25).", low=1, high=10_000, smoke_limit=4
    )
    c_puct: float = setting(
        0.8,
        "PUCT: the weight of the prior against the value.",
        low=0,
        high=100,
        unread_if=_UNDER_GUMBEL,
    )
    fpu_reduction: float = setting(
        0.0,
        "PUCT: how much worse than its parent a move is taken to be until it is tried.",
        low=0,
        high=2,
        unread_if=_UNDER_GUMBEL,
    )
    solver: bool = setting(False, "Passes proven wins and losses up the tree, and plays by them.")
    prior_temperature: float = setting(
        1.0,
        "In self-play, a root's priors are raised to the power 1/this. Above 1, the policy goes on "
        "trying moves that it once gave up.",
        low=0.1,
        high=10,
    )
    temperature: float = setting(
        1.0,
        "PUCT: the policy that is played and learned is visits^(1/temperature). 0 keeps only the "
        "most visited moves.",
        low=0,
        high=100,
        unread_if=_UNDER_GUMBEL,
    )
    noise_fraction: float = setting(
        0.25, "PUCT: the share of noise in a root's priors.", low=0, high=1, unread_if=_UNDER_GUMBEL
    )
    noise_alpha: float = setting(
        0.3,
        "PUCT: that Dirichlet noise's concentration.",
        low=0.001,
        high=1000,
        unread_if={**_UNDER_GUMBEL, "noise_fraction": (0,)},
    )
    considered_moves: int = setting(
        16,
        "Gumbel: the root moves that sequential halving starts with.",
        low=2,
        high=256,
        unread_if={"search": ("puct",)},
    )
    value_scale: float = setting(
        0.1,
        "Gumbel: the weight of the values against the prior's logits.",
        low=0,
        high=100,
        unread_if={"search": ("puct",)},
    )
    min_value_range: float = setting(
        1e-8,
        "Gumbel: a node's values are rescaled as if they spanned at least this, so that the policy "
        "learns little from small differences.",
        low=1e-8,
        high=2,
        unread_if={"search": ("puct",)},
    )
