"""Runs a sweep's workers on a Dask cluster.

Dask does not schedule the trials. The driver submits one long task, a *node manager*, to each Dask
worker that it needs. A manager runs our own worker processes there and reads the host's meter. It
takes commands and sends reports through Dask's queues, so no file system has to be shared.

    driver ── commands ──▶ Dask scheduler ──▶ node manager ── pipes ──▶ workers
           ◀── reports ───                ◀──

    backend       the entry point, and the executor that the driver sees
    pool          launches managers, gives them slots, and shuts them down
    accounting    each host's meter and costs
    client        the connection to the scheduler
    batch         starts Dask workers, as local processes or Slurm jobs
    node_manager  the task on a Dask worker, and its messages
    edition       the check that the driver and a Dask worker have the same code

A *worker* is always one of ours, and a *job* is what a worker runs. Dask's and Slurm's are a
*Dask worker* and a *batch job*. A *slot* is a manager's room for one worker.
"""
