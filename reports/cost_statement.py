"""Words what a study cost, as a paragraph that can be pasted into a paper."""

from collections.abc import Iterator

from measure.power import ESTIMATED, MEASURED, MIXED
from measure.text import join_words, pluralize
from measure.units import JOULES_PER_KWH, JOULES_PER_MWH, format_energy, format_mass, format_number
from reports.data import StudyData

_COMPONENTS = {"cpu": "the processors", "ram": "memory", "gpu": "the GPUs"}
_METHODS = {
    MEASURED: "read from hardware counters",
    MIXED: "read from hardware counters in part",
    ESTIMATED: "estimated from time and stated or published power",
}


def cost_statement(study: StudyData) -> str | None:
    """Returns the paragraph for `study`, or None if no meter of ours has read it."""
    if study.meters.empty or not study.status["node_hours"]:
        return None
    return " ".join([*_time_sentences(study), *_energy_sentences(study)])


def _time_sentences(study: StudyData) -> Iterator[str]:
    ledger, trials = study.ledger, study.trials
    hardware = join_words(list(study.meters.hardware.unique()))
    yield (
        f"The study ran {pluralize(ledger.trial.nunique(), 'trial')} on nodes of {hardware}, and "
        f"took {format_number(study.status['node_hours'])} node-hours."
    )
    is_dropped = ledger.trial.isin(trials.trial[trials.state.isin(["failed", "pruned"])])
    wasted = ledger.node_hours.where(is_dropped, ledger.lost_node_hours).sum()
    overhead = ledger.node_hours[ledger.trial.isna()].sum()
    yield (
        f"That includes {format_number(wasted)} node-hours of failed, pruned and lost work, and "
        f"{format_number(overhead)} of overhead, such as start-up and rating games."
    )


def _energy_sentences(study: StudyData) -> Iterator[str]:
    status, meters = study.status, study.meters
    if not (mwh := status["energy_mwh"]):
        yield "Its energy is unknown."
        return
    low, high = status["energy_mwh_low"], status["energy_mwh_high"]
    spread = f" (plausibly {format_energy(low)} to {format_energy(high)})" if low != high else ""
    pues = join_words([f"{pue:g}" for pue in sorted(meters.pue.unique())], "or")
    yield f"It used {format_energy(mwh)}{spread}, at a PUE of {pues}."
    for method, how in _METHODS.items():
        parts = [
            name for key, name in _COMPONENTS.items() if (meters[f"{key}_method"] == method).any()
        ]
        if parts:
            yield f"The energy of {join_words(parts)} was {how}."
    if (kg := status["co2_kg"]) is None:
        yield "The grid's carbon intensity was not given, so emissions are unknown."
    else:
        intensity = format_number(1000 * kg / (mwh * JOULES_PER_MWH / JOULES_PER_KWH))
        yield f"At {intensity} g per kWh, that is {format_mass(kg)} of CO2-equivalent."
