"""The jobs that write a study's report and an experiment's summary."""

import json
from pathlib import Path

from fslm.engine.runs import Run, failures
from fslm.study.gather import write_experiment, write_study_report
from fslm.study.outline import Outline


def report_of_run(run: Run) -> None:
    study = Outline.decoded(run.outline.read_bytes())
    outcome = write_study_report(study, lambda: failures(study.results))
    run.receipt("report").write_text(json.dumps(outcome))


def summary_of_run(run: Run, experiment: str) -> None:
    write_experiment(Path(run.facts["results"]), experiment, run.facts["trials"][experiment])
