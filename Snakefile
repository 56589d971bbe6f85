"""Automata -> datasets -> checkpoints -> KL files -> report. See docs/architecture.md."""

from fslm.engine.controller import wire
from fslm.engine.wiring import RUN_VARIABLE

# Reads config.yaml, or in its place the file given with --configfile, and plans the study.
wiring = wire(workflow)


envvars:
    RUN_VARIABLE,


include: "rules/automaton.smk"
include: "rules/dataset.smk"
include: "rules/train.smk"
include: "rules/evaluate.smk"
include: "rules/report.smk"
include: "rules/experiments.smk"


rule all:
    input:
        rules.report.output,
    default_target: True


onstart:
    wiring.begin()


onsuccess:
    wiring.end(succeeded=True)


onerror:
    wiring.end(succeeded=False)
