"""`load_model` and `export_model`: take a trained network out of its study."""

from pathlib import Path
from typing import Any

from engines.nets.standalone import TrainedModel, to_onnx
from engines.user_code import ContractError
from explore.api.match import find_trial
from explore.errors import InputError, SweepError, requires_extra
from explore.space.references import parse_trial_ref
from explore.store.checkpoints import load_stored_model
from explore.store.filesystem import write_atomically
from explore.store.location import DEFAULT_DB, DEFAULT_OUT, StrPath


def load_model(
    agent: str = "best",
    *,
    db: StrPath = DEFAULT_DB,
    study: str | None = None,
    out: StrPath = DEFAULT_OUT,
) -> TrainedModel:
    """Loads a trained network as a `torch.nn.Module`, on the CPU and in eval mode.

    It runs the file of your own game or network, if the study has one.

    Args:
        agent: `best`, `trial:7` (its last checkpoint) or `trial:7@0`, each also after `STUDY/`.
        db: The database.
        study: The study. By default, the database's only one.
        out: The folder that `run` was given, if the weights have moved.

    Returns:
        The [module](networks.md#in-python), which takes a batch of inputs to a policy and a value.
        It has a `description`, and for a position `encode`, `move_indices`, `probabilities` and
        `value`.
    """
    return _load(agent, db, study, out)[1]


def export_model(
    agent: str = "best",
    *,
    onnx: StrPath,
    db: StrPath = DEFAULT_DB,
    study: str | None = None,
    out: StrPath = DEFAULT_OUT,
) -> dict[str, Any]:
    """Writes a trained network as [ONNX](networks.md#as-onnx). It needs the extra `onnx`.

    The file's metadata says what its inputs and outputs mean, and has a position with its outputs.

    Args:
        agent: `best`, `trial:7` (its last checkpoint) or `trial:7@0`, each also after `STUDY/`.
        onnx: The file to write, whose name ends in `.onnx`. Missing folders are made.
        db: The database.
        study: The study. By default, the database's only one.
        out: The folder that `run` was given, if the weights have moved.

    Returns:
        The `agent` as in `trial:7@3`, the `file`, and the network's description: its `game`,
        `rules` and `parameters`, the sizes of its `inputs` and `outputs`, and their `layout`.
    """
    if (path := Path(onnx).expanduser()).suffix.lower() != ".onnx":  # so it replaces nothing else
        raise InputError(f"--onnx {onnx}: give a name that ends in .onnx")
    with requires_extra("onnx", "An ONNX file"):
        import onnxscript  # noqa: F401
    name, model = _load(agent, db, study, out)
    try:
        write_atomically(path, to_onnx(model))
    except ContractError as error:
        raise SweepError(str(error)) from None
    return {"agent": name, "file": str(path), **model.description}


def _load(agent: str, db: StrPath, study: str | None, out: StrPath) -> tuple[str, TrainedModel]:
    """Returns the checkpoint's name and its network."""
    try:
        ref = parse_trial_ref(str(agent))
    except ValueError as error:
        raise InputError(str(error)) from None
    if ref is None or ref.search_overrides:
        raise InputError(f"{agent!r} names no network; write best, trial:7 or trial:7@0")
    found = find_trial(ref, db, study, out)
    return str(found.ref._replace(checkpoint=found.number)), load_stored_model(found)
