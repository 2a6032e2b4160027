"""How long a fresh process takes to do `command`: "zero ARGUMENTS", or a line of Python."""

import os
import subprocess
import sys
import sysconfig
import time
from pathlib import Path
from statistics import median

from benchmarks.jobs.protocol import serve

REPEATS = 5


def measure(job: dict) -> dict:
    program, *arguments = job["command"].split()
    if program == "zero":
        command = [Path(sysconfig.get_path("scripts"), "zero"), *arguments]
    else:
        command = [sys.executable, "-c", job["command"]]

    # Tracing slows the imports, so this run is not timed. It also leaves the bytecode cached.
    tracing = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    trace = subprocess.run(command, env=tracing, check=True, capture_output=True, text=True).stderr
    packages = [line.rpartition("|")[2].strip().partition(".")[0] for line in trace.splitlines()]

    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        subprocess.run(command, check=True, capture_output=True)
        seconds.append(time.perf_counter() - start)
    return {"wall_seconds": median(seconds), "torch_modules": packages.count("torch")}


if __name__ == "__main__":
    serve(measure)
