import itertools

import pytest

import explore


@pytest.fixture
def read(tmp_path):
    """Imports a text or a path. The result also has the `table` of trials and the `total` cost."""
    numbers, db = itertools.count(), tmp_path / "s.db"

    def read(file, **options):
        if isinstance(file, str):
            (tmp_path / "runs.csv").write_text(file)
            file = tmp_path / "runs.csv"
        result = explore.import_csv(file, study=f"s{next(numbers)}", db=db, **options)
        where = {"db": db, "study": result["study"]}
        roles = {each["heading"]: each["role"] for each in result["columns"]}
        extras = {"table": explore.export("trials", **where), "total": explore.status(**where)[0]}
        return result | extras | {"where": where, "roles": roles}

    return read
