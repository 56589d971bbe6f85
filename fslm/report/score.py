"""This module defines a model's scores, and the headline score by which a report ranks learners.

A learner is a way to fit a model, such as an LSTM with its settings. A measure is a calculation
that gives a model one or more scores, such as its KL.

The code that plans a study's jobs imports this module too, so the module avoids importing pandas,
which is slow to load.
"""

from typing import Literal, NamedTuple

from fslm.languages.base import Capability

# A sweep of these settings only repeats an experiment, so the report averages over them.
REPEATS = ("seed", "data_seed")


class Score(NamedTuple):
    """One row of scores.csv, without the columns that name its model."""

    test_set: str  # the strings that were scored, such as "fresh", "test" or "lengths 41-128"
    measure: str  # the score's name, such as "kl" or "perplexity"
    value: float
    error: float | None  # the standard error
    in_results: bool = True  # whether results.csv shows it, as MEASURE and MEASURE_se


class Headline(NamedTuple):
    """A score that can rank learners. Each measure lists those that it gives in `headlines`."""

    column: str  # its `measure` in scores.csv, and its column in every other table
    name: str  # its name in a sentence
    label: str  # its name on an axis
    meaning: str  # the sentences that explain it on the page
    unit: str = ""
    best: Literal["lowest", "highest"] = "lowest"
    scale: Literal["log", "linear"] = "log"
    needs: Capability = Capability.NONE  # what a language must offer to be scored so
    # Tables show these other scores beside it. Each is given by its column and its heading.
    beside: tuple[tuple[str, str], ...] = ()
    # If a study's main report ranks by another score, the models with this score get a report of
    # their own in this folder. By default the folder is named after `column`.
    folder: str = ""
    # If the score is a share between 0 and 1, this is the column of what a constant guess scores.
    chance: str = ""

    @property
    def title(self) -> str:
        """Return the name as it starts a sentence or a heading."""
        return self.name[0].upper() + self.name[1:]

    @property
    def sign(self) -> int:
        """Return the factor that turns the score into a loss, so that the best is the least."""
        return 1 if self.best == "lowest" else -1

    def with_unit(self, amount: str) -> str:
        return f"{amount} {self.unit}".rstrip()


KL = Headline(
    column="kl",
    name="KL",
    label="KL (nats per string)",
    meaning="KL is the divergence from the language to the model, in nats per string, measured on "
    "fresh strings: 0 is perfect.",
    unit="nats per string",
    needs=Capability.PROBABILITIES,
    beside=(("kl_per_token", "KL per token"), ("kl_test", "Mean kl_test")),
)
PERPLEXITY = Headline(
    column="perplexity",
    name="perplexity",
    label="test perplexity (per token)",
    meaning="A corpus has no true distribution, and so no KL. Perplexity is measured on the test "
    "strings, for each token with the string's end: lower is better, and the least that a corpus "
    "allows is unknown.",
    unit="per token",
    folder="corpora",
)
ACCURACY = Headline(
    column="accuracy",
    name="accuracy",
    label="accuracy on the test strings",
    meaning="Accuracy is the share of test strings in which the model gets every target right, and "
    "token accuracy is the share of targets. Chance is the score of the best guess that never "
    "changes. Unless they have a file of their own, the test strings are drawn like the training "
    "strings, so this accuracy says nothing of longer ones.",
    best="highest",
    scale="linear",
    beside=(
        ("chance", "Chance"),
        ("token_accuracy", "Token accuracy"),
        ("token_chance", "Token chance"),
    ),
    folder="labels",
    chance="chance",
)
TVD = Headline(
    column="tvd",
    name="TVD",
    label="TVD (per letter)",
    meaning="RegBench's true distribution cannot be computed, so it has no KL. TVD is the total "
    "variation distance between the model's next-letter distribution and that of the string's own "
    "automaton, per letter of fresh strings. Lower is better, but no model can reach 0, since it "
    "has to infer the automaton. The legal share is how often the model's first choice has an arc.",
    scale="linear",
    needs=Capability.KNOWN_SOURCES,
    beside=(("legal_share", "Legal share"),),
    folder="regbench",
)
TVD_COLUMNS = ("tvd", "tvd_se", "legal_share", "legal_share_se")
# Every table that has accuracies has these columns.
ACCURACY_COLUMNS = (
    "accuracy",
    "accuracy_se",
    "chance",
    "token_accuracy",
    "token_accuracy_se",
    "token_chance",
)
ACCURACY_SCORES = tuple(name for name in ACCURACY_COLUMNS if not name.endswith("_se"))
