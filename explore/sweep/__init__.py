"""Runs jobs on workers, within caps, and records their results and costs.

From `explore.api.run` to a stored trial:

    runner.run_sweep          puts the parts together, and says why the sweep stopped
    driver.Driver             the event loop: gives jobs to idle workers, and passes on their events
    trials.TrialSource        makes a job of the step that `scheduler.TrialScheduler` chooses
    executor.LocalExecutor    sends the job to a worker process, and receives its events
    worker.run_job            runs it in that process
    trials._TrialAttempt      writes each event through `explore.store.writer`

`backend` chooses between this host and a cluster, `limits` has the caps and the watchdog,
`accounting` the costs, and `matches` the rating games that follow the trials.
"""
