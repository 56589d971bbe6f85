"""Commands for studies. Each imports what it needs, so that --help stays quick."""

import os
import shlex
import sys
from itertools import takewhile
from pathlib import Path
from typing import Annotated, Any

import typer

from fslm.errors import FslmError

ConfigFiles = Annotated[
    list[Path] | None, typer.Option("--configfile", help="The study; by default config.yaml.")
]
Overrides = Annotated[
    list[str] | None, typer.Option("--config", metavar="KEY=VALUE", help="Change one key.")
]


def assignments(texts: list[str] | None) -> dict[str, Any]:
    """From KEY=VALUE texts; dots in a key nest it, and a value is YAML."""
    from fslm.errors import located
    from fslm.formats.config_yaml import parse_yaml
    from fslm.workflow.config import merged

    values: dict[str, Any] = {}
    for text in texts or []:
        key, equals, value_text = text.partition("=")
        if not (key and equals):
            raise FslmError(f"expected KEY=VALUE, got {text!r}")
        with located(key):
            value = parse_yaml(value_text)
        for name in reversed(key.strip().split(".")):
            value = {name: value}
        values = merged(values, value)
    return values


def _study(configfile: list[Path] | None, config: list[str] | None) -> Any:
    from fslm.workflow.config import load_study

    return load_study(configfile or [], assignments(config))


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    partition: Annotated[str | None, typer.Option(help="SLURM partition for CPU jobs.")] = None,
    gpu_partition: Annotated[
        str | None, typer.Option(help="SLURM partition for training; by default --partition.")
    ] = None,
    account: Annotated[str | None, typer.Option(help="SLURM account.")] = None,
) -> None:
    """Start a study in a new folder."""
    from fslm.workflow.project import start_project

    cluster = {"cpu_partition": partition, "gpu_partition": gpu_partition or partition}
    start_project(folder, {**cluster, "account": account})
    print(f"Edit {folder / 'config.yaml'}, then: cd {shlex.quote(str(folder))} && fslm run")


def run(context: typer.Context) -> None:
    """Run the study in this folder. Every argument goes to Snakemake: try -n or --cores 4."""
    from fslm.formats.config_yaml import read_config
    from fslm.workflow.project import snakefile

    arguments = context.args
    # Snakemake reads these first, and would answer a fault in them with a traceback.
    for place, argument in enumerate(arguments):
        flag, _, attached = argument.partition("=")
        if flag in ("--configfile", "--configfiles"):
            following = takewhile(lambda word: not word.startswith("-"), arguments[place + 1 :])
            for name in [attached] if attached else following:
                if not Path(name).exists():
                    raise FslmError(f"{name}: no such config file (a target goes before {flag})")
                read_config(Path(name))
    given = any(argument.startswith(("-s", "--snakefile")) for argument in arguments)
    bundled = [] if given or Path("Snakefile").exists() else ["--snakefile", snakefile()]
    os.execv(sys.executable, [sys.executable, "-P", "-m", "snakemake", *bundled, *arguments])


def status(
    configfile: ConfigFiles = None,
    config: Overrides = None,
    cores: Annotated[int, typer.Option(min=1, help="Jobs at once, for the time left.")] = (
        os.cpu_count() or 1
    ),
) -> None:
    """What is done, what failed, and how long the rest will take."""
    from fslm.workflow.plan import Plan
    from fslm.workflow.status import describe

    print(describe(Plan(_study(configfile, config)), cores))


def report(configfile: ConfigFiles = None, config: Overrides = None) -> None:
    """Write the report of what is finished, even while a run goes on."""
    from fslm.workflow.closing import summary
    from fslm.workflow.plan import Plan

    plan = Plan(_study(configfile, config))
    from fslm.workflow.reporting import write_study_report

    if missing := write_study_report(plan):
        print(f"{missing:,} of {len(plan.cells):,} models are missing; the report names them.")
    print(summary(plan.study.folder))


def why(path: Path, configfile: ConfigFiles = None, config: Overrides = None) -> None:
    """A stored file's lineage, back to its automaton's spec."""
    from fslm.workflow.audit import lineage

    # results.csv gives paths from the results folder.
    if not path.exists() and path.parts[:1] == ("store",):
        path = _study(configfile, config).results / path
    print(lineage(path))


def verify(configfile: ConfigFiles = None, config: Overrides = None) -> None:
    """Check every file of the store against its checksum, its name and its parents."""
    from fslm.store.files import Store
    from fslm.workflow import audit

    store = Store(_study(configfile, config).results)
    count, faults = audit.verify(store)
    if faults:
        print("\n".join(faults))
        raise FslmError(
            f"{len(faults):,} of {count:,} files are faulty. `fslm run` rebuilds a deleted file "
            "when a KL needs it, and `fslm run PATH` rebuilds it in any case."
        )
    print(f"All {count:,} files in {store.results / 'store'} are sound.")


def gc(
    configfile: ConfigFiles = None,
    config: Overrides = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete what is listed.")] = False,
) -> None:
    """List the stored files that no study and no report in this folder uses."""
    from fslm.store.files import Store
    from fslm.workflow import audit

    studies = audit.folder_studies(configfile or [], assignments(config))
    paths = audit.unused(Store(studies[0].results), studies)
    megabytes = sum(path.stat().st_size for path in paths) / 1e6
    for path in paths:
        print(path)
        if delete:
            path.unlink()
    names = ", ".join(sorted({study.name for study in studies}))
    outcome = "Deleted." if delete else "Nothing was deleted; --delete deletes them."
    print(
        f"{len(paths):,} files ({megabytes:,.1f} MB) are used by no report and by none of the "
        f"studies {names}. {outcome if paths else ''}",
        file=sys.stderr,
    )
