"""This module defines the command `fslm atlas`."""

import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fslm.core.errors import FslmError, without_warnings
from fslm.core.strings import format_count

if TYPE_CHECKING:
    from fslm.atlas.own_study import OwnStudy
    from fslm.study.plan import Plan


def _say_duration(own: "OwnStudy", plan: "Plan", cores: int) -> None:
    from fslm.atlas.duration import estimate_duration
    from fslm.engine.runs.timings import duration

    left = estimate_duration(plan)
    if left.models == 0:
        print(f"Every model of {own.class_name} is already trained.")
    else:
        print(
            f"Training {left.models} models of {own.class_name} will take about "
            f"{duration(left.seconds / cores)} on {format_count(cores, 'core')}, "
            "with the baselines and the scoring. "
            "If you stop it with Ctrl-C, the same command goes on from there."
        )
    for sentence in own.description():
        print(sentence, flush=True)


def atlas(
    path: Annotated[
        Path, typer.Argument(metavar="FILE.py", help="The file that defines your torch module.")
    ],
    class_name: Annotated[
        str | None, typer.Option("--class", help="The module's class, if the file has several.")
    ] = None,
    quick: Annotated[
        bool,
        typer.Option(
            "--quick",
            help="Take a first look, in about five minutes: two short trials on each language, "
            "beside an LSTM that is trained alike.",
        ),
    ] = False,
    cores: Annotated[
        int,
        typer.Option(min=1, help="How many cores to use. The default is all.", show_default=False),
    ] = os.cpu_count() or 1,
    dry_run: Annotated[
        bool,
        typer.Option("--dry-run", "-n", help="Only check the module, and say the time."),
    ] = False,
    save_config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE.yaml",
            help="Train nothing, but write the study's config, to run on a cluster.",
        ),
    ] = None,
) -> None:
    """Add your own network to the atlas.

    The command trains your torch module on the atlas's 18 languages, with the atlas's strings and
    its search, and draws the atlas with your column added. It first says how long that will take.

    The module is built as `Class(vocabulary, hidden_size)`, and its `forward(tokens)` returns
    logits. If the class also takes `width` and `layers`, the search varies them. The figure and its
    numbers go to `results/atlas-CLASS/`.

    Example: `fslm atlas my_network.py --quick`
    """
    from fslm.atlas.own_column import draw_own_column
    from fslm.atlas.own_study import own_study
    from fslm.engine.workflow.launch import run
    from fslm.formats.config_yaml import format_config
    from fslm.study.config import Study
    from fslm.study.plan import Plan

    if save_config is not None and save_config.exists():
        raise FslmError(f"{save_config}: the file exists; delete it, or choose another name")
    own = own_study(path, class_name, quick)
    # The run prints the plan's warnings itself.
    with without_warnings():
        plan = Plan(Study(own.config))
    _say_duration(own, plan, cores)
    if save_config is not None:
        save_config.write_text(format_config(own.config), encoding="utf-8")
        print(f"Run it with: fslm run --configfile {shlex.quote(str(save_config))}")
        print("Then repeat this command without --save-config, to draw the figure.")
    elif not dry_run:
        run(own.config, cores=cores)
        print(draw_own_column(own, plan.study.folder))
