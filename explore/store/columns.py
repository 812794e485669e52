"""The columns that exports have beside the parameters, whose names are therefore taken."""

_PLACES = "trial checkpoint state repeat attempt seed failure weights"
_RESULTS = "wins draws losses games win_rate win_rate_low win_rate_high score objective"
_WORK = "iterations train_steps train_seconds think_seconds_per_move games_per_second"
_COSTS = "node_hours train_node_hours energy_mwh energy_method joules_per_game cpu_share starved"
TAKEN = frozenset(f"{_PLACES} {_RESULTS} {_WORK} {_COSTS}".split())


def column_of(parameter: str) -> str:
    return f"{parameter}_parameter" if parameter in TAKEN else parameter
