"""`replay`: a strategy run against a study's recorded checkpoints, with no training."""
