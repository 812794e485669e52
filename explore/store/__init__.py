"""studies.db: an Optuna study, with our tables beside it."""
