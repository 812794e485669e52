"""AlphaZero: self-play, training and gating."""
