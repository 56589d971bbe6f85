"""Make the calibration's one table. It has a heading for each source, and a row for each claim."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from findings.calibration import claims
from findings.calibration.claims import Claim
from findings.calibration.published import Published
from findings.crasp.published import NETWORKS, NO_POSITIONS
from findings.estimates import share
from findings.markdown import Table, count, percent
from fslm.atlas.searches import Search

_NAMES = {
    "lstm": "LSTM",
    "gru": "GRU",
    "transformer": "Transformer",
    "mamba2": "Mamba-2",
    "deltanet": "DeltaNet",
    "gated deltanet": "Gated DeltaNet",
    "signed deltanet": "DeltaNet, signed",
    "signed gated deltaproduct": "Gated DeltaProduct, signed",
    "stack rnn": "Stack RNN",
    "anbn": "aⁿbⁿ",
    "anbncn": "aⁿbⁿcⁿ",
}


class Row(NamedTuple):
    task: str
    network: str = ""
    published: str = ""
    ours: str = ""
    passing: str = ""
    training: str = ""
    far: str = ""
    verdict: str = ""


_HEADER = Row(
    task="Task",
    network="Network",
    published="Published",
    ours="Ours",
    passing="Trials that pass",
    training="Best at the training length",
    far="Ours at 161–512",
    verdict="Verdict",
)


def _name(name: str) -> str:
    return _NAMES.get(name, name[0].upper() + name[1:])


def _score(search: Search, error: float, with_interval: bool = False) -> str:
    """Return an error as an accuracy or, if it is a relative KL, as that."""
    if search.strings is None:
        return f"rel. KL {error:.3f}"
    if not with_interval:
        return f"{1 - error:.0%}"
    return percent(share(round((1 - error) * search.strings), search.strings))


def _claim_row(published: Published, claim: Claim) -> Row:
    searches = published.searches[claim.study]
    search = searches[claim.learner, claim.language]
    return Row(
        task=_name(claim.language),
        network=_name(claim.learner),
        published=claim.published,
        ours=_score(search, search.chosen["test"], with_interval=True),
        passing=f"{search.passing()} of {search.trials}",
        training=_score(search, search.errors["training"].min()),
        far=_score(search, search.chosen["far"]) if "far" in search.chosen else "",
        verdict=claims.judge(claim, searches),
    )


def _claim_rows(published: Published, own: Sequence[Claim]) -> Iterator[Row]:
    """Yield each claim's row, and below it that of any second try."""
    for claim in own:
        yield _claim_row(published, claim)
        for study, searches in published.searches.items():
            if study.endswith("-again") and (claim.learner, claim.language) in searches:
                row = _claim_row(published, claim._replace(study=study))
                yield row._replace(task="", network="*second try*", published="")


def _regbench_rows(published: Published) -> Iterator[Row]:
    for baseline, theirs in claims.REGBENCH_TVD.items():
        tvd, error = published.regbench.loc[baseline, ["tvd", "tvd_se"]]
        is_near = abs(tvd - theirs) <= claims.REGBENCH_TOLERANCE
        yield Row(
            task="RegBench",
            network=baseline,
            published=f"TVD {theirs}",
            ours=f"TVD {tvd:.3f} ({tvd - 1.96 * error:.3f} to {tvd + 1.96 * error:.3f})",
            verdict=claims.REPRODUCED if is_near else claims.NOT_REPRODUCED,
        )


def _crasp_rows(published: Published) -> Iterator[Row]:
    """Yield a row for the languages inside C-RASP, and one for those outside it."""
    outcomes = published.crasp.outcomes(NO_POSITIONS)
    for inside in (True, False):
        own = outcomes[outcomes["inside"] == inside]
        learns = own["learns"].mean() >= 0.5
        # The claim is that it can generalise inside C-RASP, and never does outside.
        generalises = own["generalises"].mean() >= 0.5 if inside else own["generalises"].any()
        yield Row(
            task="In C-RASP" if inside else "Outside it",
            network=NETWORKS[NO_POSITIONS],
            published="generalises" if inside else "does not",
            ours=f"{count(own['generalises'])} languages",
            passing=f"{own['passing'].sum()} of {own['trials'].sum()}",
            training=f"{count(own['learns'])} languages",
            far=f"{count(own['generalises_far'])} languages",
            verdict=claims.verdict(inside, learns, generalises, control_generalises=False),
        )


def calibration(published: Published) -> Table:
    sections = {
        "Four regular tasks [1, 2]": _claim_rows(published, claims.FOUR_TASKS),
        "Counting [3]": _claim_rows(published, claims.COUNTING),
        "Stacks [4, 5, 6]": _claim_rows(published, claims.STACKS),
        "One DeltaProduct layer [7]": _claim_rows(published, claims.REFLECTIONS),
        "Attention in context [8]": _claim_rows(published, claims.INDUCTION),
        "n-grams in context [9]": _regbench_rows(published),
        "Random regular languages [10]": _crasp_rows(published),
    }
    yield _HEADER
    for heading, rows in sections.items():
        yield Row(f"**{heading}**")
        yield from rows


TABLES = {"calibration": calibration}
