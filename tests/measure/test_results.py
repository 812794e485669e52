import pandas as pd

from measure.results import total_cost


def test_what_is_unknown_is_never_counted_as_zero():
    ledger = pd.DataFrame({"node_hours": [1, 1], "energy_mwh": [2, None], "energy_method": "mixed"})
    assert total_cost(ledger) == (2, None, None)
    assert total_cost(ledger.assign(node_hours=[1, None], energy_mwh=2)) == (None, 4, "mixed")
