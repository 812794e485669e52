"""The strategies that a space may name, and where in `explore.strategies` each one is."""

GRID = "grid"
# Named, not imported, so that reading a space file needs no SciPy or Optuna.
STRATEGIES = {
    GRID: "exhaustive.Exhaustive",
    "random": "samplers.Random",
    "tpe": "samplers.Tpe",
    "nsga2": "samplers.Nsga2",
    "halving": "halving.Halving",
    "thrifty": "thrifty.Thrifty",
}
