"""The script that every job runs: `python -P launch.py RUN_FOLDER JOB`.

It loads fslm from where this file lies, so that a conda environment needs only fslm's
dependencies, and every job runs the code that planned it.
"""

import importlib.util
import os
import sys
from pathlib import Path


def _launch() -> None:
    # One core a job, whatever the environment says; results then do not depend on threads.
    for library in ("OMP", "OPENBLAS", "MKL"):
        os.environ[f"{library}_NUM_THREADS"] = "1"
    spec = importlib.util.spec_from_file_location("fslm", Path(__file__).parents[1] / "__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules["fslm"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["fslm"])
    try:
        from fslm.workflow.worker import main

        status = main(*sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    sys.stdout.flush()
    sys.stderr.flush()
    # All is written. Unloading torch takes a second, in which Snakemake, if interrupted,
    # would delete the finished output.
    os._exit(status)


if __name__ == "__main__":
    _launch()
