"""Stands in for sbatch, squeue or scancel, by the name that it has. It runs each job at once."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil

JOBS = Path(sys.argv[0]).with_name("jobs")


def sbatch():
    script = sys.stdin.read()
    if "#SBATCH -p " in script:
        sys.exit("sbatch: error: invalid partition specified")
    pattern = re.search(r'#SBATCH --output="(.*)"', script)[1]
    log = Path(re.sub("%.", lambda code: "%" if code[0] == "%%" else "all", pattern))
    with log.open("a") as output, JOBS.open("a") as jobs:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        cores = (
            os.cpu_count() if "#SBATCH --exclusive" in script else re.search("task=(.*)", script)[1]
        )
        streams["env"] = os.environ | {"SLURM_CPUS_ON_NODE": str(cores)}
        job = subprocess.Popen(["bash", "-c", script], start_new_session=True, **streams)
        print(job.pid, file=jobs)
    JOBS.with_name(str(job.pid)).write_text(re.search("--comment=(.*)", script)[1])
    if "#SBATCH --hold" in script:  # as when the controller's answer is lost
        time.sleep(600)
    print(job.pid)


def living():
    numbers = map(int, JOBS.read_text().split() if JOBS.exists() else [])
    return [n for n in numbers if psutil.pid_exists(n) and psutil.Process(n).status() != "zombie"]


def squeue():
    for job in living():
        print(job, JOBS.with_name(str(job)).read_text() if "%k" in sys.argv[-1] else "")


def scancel():
    if int(sys.argv[1]) in living():
        os.killpg(int(sys.argv[1]), signal.SIGKILL)


if __name__ == "__main__":
    globals()[Path(sys.argv[0]).name]()
