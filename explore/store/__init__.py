"""The study database: our tables beside an Optuna study, in SQLite or PostgreSQL.

`database` opens one and finds its studies (`study`). A sweep writes through `writer` (trials),
`ledger` (costs) and `matches` (rating games), and keeps its files through `artifacts`. Readers use
`queries` (small records, without pandas), `costs` and `frames` (the exported tables).
"""
