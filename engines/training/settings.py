"""AlphaZero's hyperparameters."""

from dataclasses import dataclass

from engines.settings import setting


@dataclass(frozen=True)
class SelfPlaySettings:
    episodes: int = setting(
        32, "Self-play games an iteration (AZ-Hive: 100).", low=1, high=1_000_000, rehearsal=4
    )
    search: str = setting("puct", "The tree search.", choices=("puct",))
    simulations: int = setting(
        16, "Simulations a move in training (AZ-Hive: 25).", low=1, high=10_000, rehearsal=4
    )
    c_puct: float = setting(0.8, "The weight of the prior against the value.", low=0, high=100)
    temperature: float = setting(
        1.0,
        "The policy that is played and learned is visits^(1/temperature). 0 keeps only the most "
        "visited moves.",
        low=0,
        high=100,
    )
    noise_fraction: float = setting(0.25, "The share of noise in a root's priors.", low=0, high=1)
    noise_alpha: float = setting(0.3, "That Dirichlet noise's concentration.", low=0.001, high=1000)


@dataclass(frozen=True)
class LearningSettings:
    epochs: int = setting(
        1,
        "Passes over the replay buffer an iteration (AZ-Hive: 10).",
        low=1,
        high=10_000,
        rehearsal=1,
    )
    batch_size: int = setting(64, "Samples in an optimiser step.", low=1, high=1_000_000)
    learning_rate: float = setting(0.003, "Adam's step size (AZ-Hive: 0.001).", low=1e-12)
    weight_decay: float = setting(0.0001, "The c of the loss's term c‖θ‖².", low=0)
    replay_history: int = setting(
        4, "Iterations whose games stay in the replay buffer (AZ-Hive: 20).", low=1, high=100_000
    )
    symmetry: bool = setting(
        True, "Rotates or mirrors each sample at random every time it is trained on."
    )


@dataclass(frozen=True)
class GateSettings:
    gate_threshold: float = setting(
        0.0,
        "The score against the previous model that a new one needs. 0 turns the gate off "
        "(AZ-Hive: 0.5).",
        low=0,
        high=1,
    )
    gate_games: int = setting(20, "Games in that match.", low=1, high=100_000, rehearsal=2)
