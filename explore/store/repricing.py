"""Prices a study's stored seconds again under another node profile, and stores nothing."""

from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pandas as pd

from explore.errors import InputError
from explore.store.ledger import StoredMeter, meter_from_row
from measure.node import NodeProfile
from measure.power import ESTIMATED, MEASURED, estimated_power


def reprice_frames(meters: pd.DataFrame, ledger: pd.DataFrame, profile: NodeProfile) -> None:
    """Changes a study's rows of `meters` and of the `ledger` to what `profile` would have given.

    What a counter measured stays. An estimate stays too, unless `profile` gives a power for it, and
    its meter then has no `other`. Raises InputError if `profile` is for a node of another size.
    """
    profiles = []
    for index, meter in zip(meters.index, map(meter_from_row, meters.itertuples()), strict=True):
        node, old = meter.node, meter.node.profile
        if (profile.cores or node.cores) != node.cores or (
            node.gpus and (profile.gpus or node.gpus) != node.gpus
        ):
            raise InputError(
                f"--node: the study's node-hours are of {node}, and this profile has another size. "
                "Leave out its `cores` and `gpus`, or price another machine with `forecast --node`."
            )
        new = replace(profile, cores=old.cores, gpus=old.gpus)
        if profile.busy_watts is None:
            new = replace(new, idle_watts=old.idle_watts, busy_watts=old.busy_watts)
        profiles.append(asdict(new))
        rows = ledger[ledger.meter_id == meter.id]
        for component, joules in _new_estimates(meter, rows, profile).items():
            ledger.loc[rows.index, f"{component}_j"] = joules
            columns = [f"{component}_{name}" for name in ("method", "meter_j", "other_j")]
            meters[columns[0]] = meters[columns[0]].astype(object)
            meters.loc[index, columns] = [ESTIMATED, joules.sum(), 0.0]
            if component == "cpu":  # its power includes memory's
                ledger.loc[rows.index, "ram_j"] = np.nan
                meters.loc[index, ["ram_method", "ram_meter_j", "ram_other_j"]] = None
    meters["profile"] = profiles


def _new_estimates(meter: StoredMeter, rows: pd.DataFrame, profile: NodeProfile) -> dict[str, Any]:
    """Returns the joules of the ledger's `rows`, for each component that `profile` changes."""
    node, joules = meter.node, {}
    was_unknown = not meter.methods
    if node.gpus and profile.gpu_watts and meter.methods.get("gpu") in (None, ESTIMATED):
        gpus_per_worker = min(1, node.gpus / meter.workers)
        joules["gpu"] = profile.gpu_watts * gpus_per_worker * rows.wall_seconds
    if was_unknown and node.gpus and not joules:  # the rest would pass for the whole
        return {}
    if was_unknown or (profile.busy_watts is not None and meter.methods.get("cpu") != MEASURED):
        power = estimated_power(node.with_profile(replace(profile, cores=node.cores)))
        joules["cpu"] = power.joules(rows.node_seconds, rows.cpu_seconds)
    return joules
