"""This module defines the commands that start, run, inspect and share studies.

A study is all that one config describes: languages, data, learners and scores. Its plan lists the
tasks that make its files. These are kept in the store, `results/store/`, each named by its key, a
hash of its settings and inputs. (A key of the config is just a setting's name.) A stage is a kind
of task, such as `dataset` or `train`. A command's docstring is the text of its `--help`.
"""

import gc as garbage_collector
import os
import re
import shlex
import sys
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer
import yaml

from fslm.core.errors import FslmError, clip_message, short_repr
from fslm.core.text import read_text
from fslm.engine.workflow.project import SNAKEMAKE, snakefile, start_project
from fslm.formats.config_yaml import format_inline, read_config
from fslm.study.overrides import parse_assignments

ConfigFiles = Annotated[
    list[Path] | None,
    typer.Option("--configfile", help="The study's config file. The default is config.yaml."),
]
Overrides = Annotated[
    list[str] | None,
    typer.Option(
        "--config", metavar="KEY=VALUE", help="Override a key of the config. Several may follow."
    ),
]


def _load_study(configfile: list[Path] | None, config: list[str] | None) -> Any:
    """Return the study that the options --configfile and --config describe."""
    from fslm.study.config import load_study

    return load_study(configfile or [], parse_assignments(config))


def _config_or_bundled(configfile: list[Path] | None) -> list[Path] | None:
    """Return `configfile` or, in a folder that has no study yet, the config that `init` writes."""
    from fslm.study.config import DEFAULT_CONFIG

    if configfile or DEFAULT_CONFIG.exists():
        return configfile
    return [Path(snakefile()).with_name(DEFAULT_CONFIG.name)]


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The folder for the study.")],
    partition: Annotated[str | None, typer.Option(help="The SLURM partition for CPU jobs.")] = None,
    gpu_partition: Annotated[
        str | None,
        typer.Option(help="The SLURM partition for training networks. The default is --partition."),
    ] = None,
    account: Annotated[str | None, typer.Option(help="The SLURM account to charge.")] = None,
) -> None:
    """Start a study in a new folder.

    The folder gets a config to edit, ready-made studies, Snakemake profiles, conda environments
    and a Snakefile. The SLURM options are written into the profile `profiles/slurm`.

    Example: `fslm init my-study`
    """
    # These names are the YAML anchors in the SLURM profile at which the values are filled in.
    cluster = {
        "cpu_partition": partition,
        "gpu_partition": gpu_partition or partition,
        "account": account,
    }
    start_project(folder, cluster)
    print(f"Edit {folder / 'config.yaml'}, then: cd {shlex.quote(str(folder))} && fslm run")


def _check_config_file(path: Path) -> None:
    """Refuse a config file that Snakemake would run as a template, or would fail to read."""
    if "__use_yte__" in read_config(path):  # This key makes Snakemake run Python from the file.
        raise FslmError(f"{path}: __use_yte__: unknown key; a config is not a template")
    try:
        yaml.safe_load(read_text(path))
    except (ValueError, yaml.YAMLError) as error:
        advice = "put quotes around a text that looks like a date or a number"
        raise FslmError(
            clip_message(f"{path}: Snakemake cannot read it ({error}); {advice}")
        ) from None


def _check_snakemake_arguments(arguments: list[str]) -> list[str]:
    """Check the values of --configfile and --config, and return the arguments for Snakemake.

    Snakemake reads these two options before it reaches fslm's code, and answers a mistake in them
    with a traceback.
    """
    checked = []
    option = ""  # the latest option, to which the values after it belong
    for argument in arguments:
        value = argument
        if argument.startswith("-"):
            option, _, value = argument.partition("=")
        if value and option in ("--configfile", "--configfiles"):
            if not Path(value).exists():
                raise FslmError(f"{value}: no such config file (a target goes before {option})")
            _check_config_file(Path(value))
        elif value and option in ("--config", "-C"):
            [(key, nested)] = parse_assignments([value]).items()
            # Snakemake accepts only a name of this form.
            if not re.fullmatch(r"[a-zA-Z_]\w+", key):
                raise FslmError(f"{option}: {short_repr(key)} is not a key of the config")
            # Snakemake allows no dots in a key, so a.b=1 is passed on as a={b: 1}.
            argument = f"{argument.removesuffix(value)}{key}={format_inline(nested)}"
        checked.append(argument)
    return checked


def _snakefile_option(arguments: list[str]) -> list[str]:
    """Return the option that selects fslm's Snakefile, or nothing if the user has a Snakefile."""
    given = any(argument.startswith(("-s", "--snakefile")) for argument in arguments)
    if given or Path("Snakefile").exists():
        return []
    return ["--snakefile", snakefile()]


def run(context: typer.Context) -> None:
    """Run the study in this folder.

    Every argument is passed on to Snakemake, so plain `snakemake` does the same in a study's folder
    or a checkout. Choose the study with `--configfile FILE`, and override its keys with `--config
    KEY=VALUE`. The run shows its progress and then a summary. `--verbose` shows Snakemake's own
    output, which is always saved in `.snakemake/log/`.

    `fslm run -n` says how many files exist and how many will be made, and writes nothing. `fslm run
    PATH` makes one stored file, such as `results/store/kl/KEY.json`. Spell the results folder as
    the config does, and put PATH before `--configfile`.

    A model that fails does not stop the others. The run writes the report of the rest, names what
    failed, and exits with a non-zero status. Ctrl-C or SIGTERM stops a run and its jobs at once,
    and running it again resumes the work. After SIGKILL the folder stays locked, so use `fslm run
    --unlock` first.

    Two studies with different names can run at once in one folder. With `chunk_size: 1`, however,
    Snakemake's lock refuses the second if both must make the same file.

    Example: `fslm run --cores 4`
    """
    arguments = _check_snakemake_arguments(context.args)
    snakefile_option = _snakefile_option(arguments)
    # Snakemake replaces this process, so it gets Ctrl-C directly and sets the exit status.
    os.execv(sys.executable, [*SNAKEMAKE, *snakefile_option, *arguments])


def status(
    configfile: ConfigFiles = None,
    config: Overrides = None,
    cores: Annotated[
        int,
        typer.Option(
            min=1,
            help="Estimate the time left for this many jobs at once. The default is this "
            "machine's number of cores.",
            show_default=False,
        ),
    ] = os.cpu_count() or 1,
) -> None:
    """Show what is done, what failed, and how much time is left.

    The table says how many files of each stage exist and how many will be made, as `fslm run -n`
    does. Below it are the time spent on each kind of learner, the failures, and an estimate of the
    time left.

    Example: `fslm status --cores 8`
    """
    from fslm.engine.runs.status import describe_status
    from fslm.study.plan import Plan

    print(describe_status(Plan(_load_study(configfile, config)), cores))


def report(configfile: ConfigFiles = None, config: Overrides = None) -> None:
    """Write the report of the models that are finished.

    The report names the models that are still missing. It can be written while a run is going on.

    Example: `fslm report`
    """
    # With its default thresholds, the garbage collector takes a sixth of this command's time.
    garbage_collector.set_threshold(200_000, 10, 10)
    from fslm.engine.runs.folder import failures
    from fslm.study.outline import Outline
    from fslm.study.plan import Plan
    from fslm.study.report_writer import write_report

    plan = Plan(_load_study(configfile, config))
    missing, damaged, summary = write_report(Outline.of(plan), lambda: failures(plan.study.results))
    for message in damaged:
        print(message, file=sys.stderr)
    if missing:
        print(f"{missing:,} of {len(plan.cells):,} models are missing; the report names them.")
    print(summary)
    # Without this, the garbage collector would search every figure once more as Python exits.
    garbage_collector.freeze()


def why(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="PATH", help="A stored file. A path copied from results.csv also works."
        ),
    ],
    configfile: ConfigFiles = None,
    config: Overrides = None,
) -> None:
    """Show how a stored file was made, and from which files.

    The output gives the settings, the backend and the library versions of the file, and of each
    file that it was made from, back to its language.

    Example: `fslm why results/store/kl/KEY.json`
    """
    from fslm.store.lineage import lineage
    from fslm.study.stages import STAGES

    # The paths in results.csv are relative to the results folder.
    if not path.exists() and path.parts[:1] == ("store",):
        path = _load_study(configfile, config).results / path
    print(lineage(path, STAGES))


def verify(configfile: ConfigFiles = None, config: Overrides = None) -> None:
    """Find stored files that are damaged, truncated or mismatched.

    Each file is checked against its checksum, against the key in its name, and against the files
    that it was made from. The command exits with status 1 if any file fails.

    Example: `fslm verify`
    """
    from fslm.store.verify import verify as verify_store
    from fslm.study.stages import open_store

    store = open_store(_load_study(configfile, config).results)
    count, errors = verify_store(store)
    if errors:
        print("\n".join(errors))
        raise FslmError(
            f"{len(errors):,} of {count:,} files are faulty. `fslm run` rebuilds a deleted file "
            "when a KL needs it, and `fslm run PATH` rebuilds it in any case."
        )
    print(f"All {count:,} files in {store.results / 'store'} are sound.")


def gc(
    configfile: ConfigFiles = None,
    config: Overrides = None,
    delete: Annotated[bool, typer.Option("--delete", help="Delete the listed files.")] = False,
    stage: Annotated[
        str | None,
        typer.Option(
            help="Instead of unused files, list this study's files of one stage, such as train, "
            "and every stored file that was made from them. Once they are deleted, a run makes "
            "them again."
        ),
    ] = None,
) -> None:
    """List the stored files that nothing uses, or delete them.

    Nothing is deleted without `--delete`. A file is in use if it belongs to the given study, to any
    study file in this folder or in `studies/`, or to any report in the results folder. The files of
    a run that has not ended are spared too. A run that was killed counts as ended once its study
    has been run again.

    Example: `fslm gc --delete`
    """
    from fslm.engine.runs import in_use
    from fslm.engine.runs.folder import unended_runs
    from fslm.store.gc import unused_files, with_descendants
    from fslm.study.stages import open_store

    if stage is None:
        studies = in_use.folder_studies(configfile or [], parse_assignments(config))
        results = studies[0].results
        paths = unused_files(open_store(results), lambda: in_use.keys_in_use(results, studies))
        names = ", ".join(sorted({study.name for study in studies}))
        what = f"are used by no report and by none of the studies {names}"
    else:
        study = _load_study(configfile, config)
        results = study.results
        paths = with_descendants(open_store(results), in_use.keys_from_stage(study, stage))
        what = f"are of stage {stage} in study {study.name}, or were made from such a file"
    megabytes = sum(path.stat().st_size for path in paths) / 1e6
    for path in paths:
        print(path)
        if delete:
            path.unlink(missing_ok=True)
    if not paths:
        outcome = ""
    elif delete:
        outcome = "Deleted."
    else:
        outcome = "Nothing was deleted; --delete deletes them."
    print(f"{len(paths):,} files ({megabytes:,.1f} MB) {what}. {outcome}", file=sys.stderr)
    if stage is None:
        for unended in unended_runs(results):
            advice = "if it is dead and will not be resumed, delete that folder"
            message = f"Spared the files of {unended.folder}, which has not ended; {advice}."
            print(message, file=sys.stderr)


def export(
    path: Annotated[Path, typer.Argument(metavar="FILE.zip", help="The archive to write.")],
    scores_only: Annotated[
        bool, typer.Option("--scores-only", help="Pack only the stored files that a report reads.")
    ] = False,
    configfile: ConfigFiles = None,
    config: Overrides = None,
) -> None:
    """Pack a study into a zip file, to move it to another machine.

    The archive holds the study's config, plug-ins, languages and stored files. The study need not
    be finished. `fslm import` unpacks it.

    Example: `fslm export study.zip --scores-only`
    """
    from fslm.study.plan import Plan
    from fslm.study.sharing.exporting import export_study

    print(export_study(Plan(_load_study(configfile, config)), path, scores_only))


def import_(
    path: Annotated[
        Path, typer.Argument(metavar="FILE.zip", help="An archive that `fslm export` wrote.")
    ],
    configfile: ConfigFiles = None,
    config: Overrides = None,
) -> None:
    """Add an exported study to this folder.

    The archive's stored files are merged into this folder's store, and its config is put in
    `studies/`.

    Example: `fslm import study.zip`
    """
    from fslm.study.sharing.importing import import_study

    print(import_study(path, _load_study(_config_or_bundled(configfile), config).results))


def doctor(
    configfile: ConfigFiles = None,
    config: Overrides = None,
    profile: Annotated[
        Path | None,
        typer.Option(
            help="A Snakemake profile's folder. SLURM is asked whether it would accept its jobs."
        ),
    ] = None,
) -> None:
    """Check that this machine, or a cluster, can run the study.

    The command reports on the compiled kernels and on torch. It tests one core and each GPU, and
    gives their training steps per second. With `--profile`, it also asks `sbatch --test-only` about
    each kind of job. It exits with status 1 if the study could not run.

    Example: `fslm doctor --profile profiles/slurm`
    """
    from fslm.engine.workflow.arguments import Arguments
    from fslm.engine.workflow.cluster_checks import check_cluster
    from fslm.engine.workflow.doctor import check_machine
    from fslm.study.plan import Plan

    plan = Plan(_load_study(_config_or_bundled(configfile), config))
    if profile is None:
        findings = check_machine(plan.study, on_cluster=False)
    else:
        arguments = Arguments([*_snakefile_option([]), "--profile", str(profile)])
        findings = chain(
            check_machine(plan.study, arguments.on_cluster), check_cluster(plan, arguments)
        )
    fatal = False
    for finding in findings:
        mark = "FAULT" if finding.fatal else ""
        print(f"{mark:<6}{finding.subject:<20} {finding.text}", flush=True)
        if finding.fatal:
            fatal = True
    if fatal:
        raise FslmError(f"study {plan.study.name} could not run; mend what is marked FAULT")
    verdict = f"Study {plan.study.name} can run."
    # A task's `code` is the path of its plug-in (a user's own class), if it has one.
    if any(task.code for task in plan.tasks.values()):
        verdict += " Its plug-ins were not tried."
    print(verdict)
