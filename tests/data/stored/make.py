"""`python -m tests.data.stored.make` adds a folder of what this version stores.

Run it for each release that changes the schema or the files. Earlier folders are never changed.
"""

import contextlib
import json
import sqlite3
from pathlib import Path
from unittest import mock

import explore
from explore.api.status import EXPORTED_TABLES
from explore.store import schema
from explore.store.artifacts import SnapshotStore
from measure.results import to_records

SPACES = {
    "hive": """\
game: hive
parameters:
  learning_rate: [0.003, 1e30]
  board: simple
  depth: 1
  filters: 2
  head_width: 4
  window: 5
  episodes: 2
  simulations: 2
  replay_history: 1
  max_plies: 8
budget: {iterations: 12}
evaluate: {games: 4, simulations: 2, checkpoints: 2, rules: {max_plies: 12}}
repeats: 2
""",
    "draft": """\
game: draft
parameters:
  init_from: [none, twin]
  depth: 1
  filters: 2
  head_width: 4
  episodes: 2
  simulations: 2
budget: {iterations: 1}
evaluate: {games: 4, simulations: 2, checkpoints: 1}
""",
}


def make():
    """The Hive study has a complete trial, two failed ones, and a paused one with its snapshot."""
    for name, text in SPACES.items():
        Path(f"{name}.yaml").write_text(text)
    hive, draft = (explore.load_space(f"{name}.yaml") for name in SPACES)
    options = {"workers": 1, "report": False, "quiet": True}
    explore.run(hive, max_trials=3, rating=0, **options)
    save = SnapshotStore.save

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with (
        mock.patch.object(SnapshotStore, "save", save_and_stop),
        contextlib.suppress(KeyboardInterrupt),
    ):
        explore.run(hive, snapshot_every="1ms", rating=0, **options)
    explore.run(draft, **options)
    (runs := Path("runs.csv")).write_text("depth,wins,losses,node_hours\n1,6,4,0.5\n2,8,2,1.5\n")
    explore.import_csv(runs, study="imported")
    for path in (runs, *Path().glob("*.lock")):
        path.unlink()
    with contextlib.closing(sqlite3.connect("studies.db", isolation_level=None)) as connection:
        checkout = f"{Path(explore.__file__).parents[1]}/"
        query = "UPDATE az_attempts SET traceback = replace(traceback, ?, '')"
        connection.execute(query, [checkout])
        connection.executescript(
            "UPDATE az_meters SET host = 'host'; PRAGMA page_size = 512; VACUUM"
        )
    exports = {
        study: {table: to_records(explore.export(table, study=study)) for table in EXPORTED_TABLES}
        for study in (*SPACES, "imported")
    }
    Path("exports.json").write_text(json.dumps(exports))


if __name__ == "__main__":
    (folder := Path(__file__).with_name(schema.REVISION)).mkdir()
    with contextlib.chdir(folder):
        make()
