"""The AlphaZero agent, and its hyperparameters.

`trial` holds a trainer to its budget, and evaluates its checkpoints. The `trainer` repeats
`self_play`, training on the `replay` buffer, and gating, in one thread or as a `pipeline` of
processes, and `snapshots` lets it resume. `workload` counts a trial's work before it runs, and
`probe` times a moment of it.

The defaults follow the loop in "The Cost of RL for Game Engines: The AZ-Hive Case-study" (de Goede,
Kampert and Varbanescu, ICPE), at a smaller size. A new setting's default must give the old
behaviour, because older studies resume as if they had it.
"""

from dataclasses import dataclass

from engines.settings import NONZERO, Values, setting, settings_from

ACTORS = "actors"
INIT_FROM, NO_CHECKPOINT = "init_from", "none"  # a parameter, and its value for random weights


@dataclass(frozen=True)
class SelfPlaySettings:
    """The parameters of the training games and their targets."""

    episodes: int = setting(
        32, "Self-play games an iteration (AZ-Hive: 100).", low=1, high=1_000_000, smoke_limit=4
    )
    train_every: int = setting(
        0,
        "Plies of self-play between spells of training, with a new game for each that ends. "
        "0 trains only when all of an iteration's games have ended (AZ-Hive).",
        low=0,
        high=10_000,
        smoke_limit=8,
    )
    random_plies: int = setting(
        0,
        "Self-play games start with from none to nearly this many random plies, which make no "
        "samples.",
        low=0,
        high=100,
    )
    full_search_share: float = setting(
        1.0,
        "Playout cap randomisation: the share of moves that get a full search and become samples.",
        low=0.01,
        high=1,
    )
    fast_simulations: int = setting(
        2,
        "Simulations for each of the other moves.",
        low=1,
        high=10_000,
        smoke_limit=2,
        unread_if={"full_search_share": (1,)},
    )
    value_lambda: float = setting(
        1.0,
        "The λ of the value target: 1 is the game's result, and 0 the search's own value.",
        low=0,
        high=1,
    )
    discount: float = setting(
        1.0,
        "Shrinks the value target by this factor for each move still to come, so that a nearer win "
        "is worth more.",
        low=0.5,
        high=1,
    )


@dataclass(frozen=True)
class LearningSettings:
    """The parameters of the optimiser and the replay buffer."""

    epochs: int = setting(
        1,
        "Passes over the replay buffer an iteration (AZ-Hive: 10).",
        low=1,
        high=10_000,
        smoke_limit=1,
        unread_if={"replay_ratio": (NONZERO,)},
    )
    replay_ratio: float = setting(
        0.0,
        "Samples trained on for each new one, however large the replay buffer. 0 goes by `epochs`.",
        low=0,
        high=10_000,
        smoke_limit=1,
    )
    batch_size: int = setting(64, "Samples in an optimiser step.", low=1, high=1_000_000)
    learning_rate: float = setting(0.003, "Adam's step size (AZ-Hive: 0.001).", low=1e-12)
    decay_steps: int = setting(
        0,
        "The learning rate is divided by √(1 + steps so far / this). 0 keeps it constant.",
        low=0,
        high=10**9,
    )
    average_steps: int = setting(
        0,
        "The weights that play are a moving average over about so many optimiser steps. 0 plays "
        "the latest.",
        low=0,
        high=10**9,
    )
    value_weight: float = setting(
        1.0, "The weight of the value's error in the loss. Small values need more.", low=0
    )
    weight_decay: float = setting(0.0001, "The c of the loss's term c‖θ‖².", low=0)
    replay_history: int = setting(
        4, "Iterations whose games stay in the replay buffer (AZ-Hive: 20).", low=1, high=100_000
    )
    replay_growth: float = setting(
        0.0,
        "Once the buffer is full, it grows as this power of the iterations: 0 not at all, and 1 so "
        "as to keep everything.",
        low=0,
        high=1,
    )
    symmetry: bool = setting(
        True, "Rotates or mirrors each sample at random every time it is trained on."
    )

    def replay_iterations(self, iteration: int) -> float:
        """Returns how many iterations' games the replay buffer has room for, in this one."""
        growth: float = max(1, iteration / self.replay_history) ** self.replay_growth
        return self.replay_history * growth


@dataclass(frozen=True)
class StartSettings:
    """The parameter that chooses the initial weights."""

    init_from: str = setting(
        NO_CHECKPOINT, "The [checkpoint to start from](spaces.md#starting-from-a-checkpoint)."
    )


@dataclass(frozen=True)
class PipelineSettings:
    """The parameter that spreads a trial over several processes."""

    actors: int = setting(
        0,
        "Processes that play the self-play games [while another trains](agents.md#the-pipeline). "
        "0 does everything in one thread.",
        low=0,
        high=256,
        smoke_limit=1,
    )


@dataclass(frozen=True)
class GateSettings:
    """The parameters of the match that a new model must pass to replace the old one."""

    gate_threshold: float = setting(
        0.0,
        "The score against the previous model that a new one needs. 0 turns the gate off "
        "(AZ-Hive: 0.5).",
        low=0,
        high=1,
    )
    gate_games: int = setting(
        20,
        "Games in that match.",
        low=1,
        high=100_000,
        smoke_limit=2,
        unread_if={"gate_threshold": (0,)},
    )
    opening_plies = 2  # random moves that start each of those games; not a parameter


TRAINING_SETTINGS = (
    SelfPlaySettings,
    LearningSettings,
    GateSettings,
    PipelineSettings,
    StartSettings,
)


def process_count(parameters: Values) -> int:
    """Returns a trial's processes: the trainer, any actors, and with actors any gatekeeper."""
    actors = settings_from(PipelineSettings, parameters).actors
    has_gatekeeper = actors and settings_from(GateSettings, parameters).gate_threshold
    return 1 + actors + bool(has_gatekeeper)
