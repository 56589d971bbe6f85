"""Define the family `corpus`, whose language is a user's file of strings.

A family is a kind of language with settings. `Family`, in `fslm.languages.base`, explains the
methods that this one overrides.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field, PrivateAttr, model_validator

from fslm.core.errors import FslmError, error_context, warn
from fslm.core.examples import Objective
from fslm.core.strings import Strings
from fslm.formats.labelled import check_labels, read_labelled_rows
from fslm.formats.strings import Layout, read_rows
from fslm.languages.base import Language, LanguageSummary, Member
from fslm.languages.corpus import Corpus
from fslm.languages.datasets import DataSettings
from fslm.store.keys import digest_of
from fslm.study.sources.base import FromFile

# These heuristic margins say how much more overlap than expected is worth a warning.
_EXTRA_FRACTION = 0.05
_STANDARD_DEVIATIONS = 2


def _warn_of_overlap(training: list[list[str]], test: list[list[str]], effect: str) -> None:
    """Warn if too many test strings are in the training file too.

    Some strings recur in any corpus, so the baseline is how often the training strings recur.
    """
    copies = Counter(map(tuple, training))
    usual = sum(count for count in copies.values() if count > 1) / len(training)
    shared = sum(tuple(string) in copies for string in test)
    # A count out of n has a standard deviation below √n, so √n serves as a safe bound on it.
    if shared > (usual + _EXTRA_FRACTION) * len(test) + _STANDARD_DEVIATIONS * len(test) ** 0.5:
        warn(
            f"{shared:,} of its {len(test):,} strings are in the training file too, where only "
            f"{usual:.0%} recur; {effect}"
        )


class CorpusFamily(FromFile):
    """A file of strings, on which models are scored by perplexity, since it has no true KL.

    The seed shuffles the file. The first `data.test_strings` are the test set, and `data.strings`
    caps the number used in all. Strings are cut at `data.max_length`.

    Under the objective `recognition`, the file must be labelled, and models are scored by accuracy.
    No string is cut then: those of `path` must fit `data.max_length`, and those of `test_path` may
    be longer.
    """

    family: str = "corpus"
    """The name of this family, `corpus`."""
    test_path: str | None = None
    """A second file, all of which is the test set. Training has the same cap as without it, and the
    alphabet is that of both files. fslm warns if the two share more strings than expected. With
    null, the test strings are taken from `path`.
    """
    labels_path: str | None = None
    """A file with a label on each line, such as FLaRe's `labels.txt`, which says whether each
    string of `path` is in the language. Under the objective `recognition` all the strings are used,
    and otherwise only the positive ones. With null, labels can only be in `path` itself.
    """
    test_labels_path: str | None = None
    """The labels of `test_path`, in the same form as `labels_path`."""
    format: str | None = None
    """The file's format: `plain`, `fasta`, `jsonl`, `csv`, `tsv`, `pautomac`, `abbadingo` or
    `labelled`. With null, the file's name decides.
    """
    characters: bool = False
    """Whether each character is a symbol."""
    separator: str | None = Field(None, min_length=1)
    """The text that stands between symbols. With null, white space separates them."""
    column: str | None = Field(None, min_length=1)
    """The header of the CSV or TSV column, or the field of each JSON object, that holds the
    strings. With null, the cells of a row are its symbols, and an object must have only one field.
    """

    # These settings only find, read or label the file. The hash of its strings takes their place in
    # the names of stored files.
    by_content: ClassVar[tuple[str, ...]] = (
        "path",
        "name",
        "test_path",
        "labels_path",
        "test_labels_path",
        "format",
        "characters",
        "separator",
        "column",
    )

    # In a study of recognition, the corpus keeps its labels and its negative strings.
    _keeps_negatives: bool = PrivateAttr(False)

    @model_validator(mode="after")
    def _label_both_files(self) -> Self:
        if self.test_labels_path and not self.test_path:
            raise FslmError("test_labels_path is given, but test_path is not")
        if self.test_path and bool(self.labels_path) != bool(self.test_labels_path):
            raise FslmError("give both labels_path and test_labels_path, or neither")
        return self

    def for_objectives(self, objectives: Collection[Objective]) -> Self:
        family = self.model_copy()
        family._keeps_negatives = "recognition" in objectives
        return family

    def _files(self) -> Iterator[tuple[Path, Path | None]]:
        """Yield the training file and any test file, each with its file of labels if it has one."""
        yield Path(self.path), Path(self.labels_path) if self.labels_path else None
        if self.test_path:
            yield (
                Path(self.test_path),
                Path(self.test_labels_path) if self.test_labels_path else None,
            )

    def _labelled_corpus(self, layout: Layout) -> Corpus:
        parts = []
        seen: set[str] = set()  # the alphabet so far
        for path, labels_path in self._files():
            parts.append(read_labelled_rows(path, layout, labels_path, sorted(seen)))
            seen.update(*(symbols for _, symbols in parts[-1].rows))
        with error_context(self.labels_path or self.path):
            check_labels(parts[0])
        if self.test_path:
            with error_context(self.test_path):
                training, test = ([symbols for _, symbols in part.rows] for part in parts)
                _warn_of_overlap(
                    training, test, "accuracy on strings that were trained on is too high"
                )
        return Corpus(*(part.examples(sorted(seen)) for part in parts))

    @cached_property
    def _corpus(self) -> Corpus:
        layout = Layout(self.format, self.characters, self.separator, self.column)
        if self._keeps_negatives:
            return self._labelled_corpus(layout)
        parts = []  # the strings of each file
        seen: set[str] = set()  # the alphabet so far
        for path, labels_path in self._files():
            if labels_path is None:
                rows, declared = read_rows(path, layout, sorted(seen))
            else:
                found = read_labelled_rows(path, layout, labels_path, sorted(seen))
                with error_context(labels_path):
                    rows = found.positives
                declared = None
            parts.append([symbols for _, symbols in rows])
            seen.update(declared or (), *parts[-1])
            blank = [number for number, symbols in rows if not symbols]
            if blank and not declared and labels_path is None:
                with error_context(f"{path}: line {blank[0]}"):
                    what = "a blank line" if self.column is None else "an empty cell"
                    warn(f"{what} is the empty string, and the file has {len(blank):,}")
        if not seen:
            raise FslmError(f"{self.path}: it holds no symbol")
        if self.test_path:
            with error_context(self.test_path):
                _warn_of_overlap(
                    parts[0], parts[1], "perplexity on strings that were trained on is too low"
                )
        return Corpus(*(Strings.of(part, sorted(seen)) for part in parts))

    @cached_property
    def content(self) -> str:
        return digest_of(self._corpus.arrays())

    def is_tested_on_strings_of(self, other: "CorpusFamily") -> bool:
        """Return whether `other` is this corpus, or trains on the file of its test strings."""
        # One file has several hashes, since it may be read with or without labels or a test file.
        test_file = Path(self.test_path or self.path).read_bytes()
        is_same_file = test_file == Path(other.path).read_bytes()
        # Two columns of one table are different strings.
        return self.content == other.content or (is_same_file and self.column == other.column)

    def members(self) -> Iterator[Member]:
        corpus = self._corpus
        length = float(corpus.strings.token_counts.mean())
        size = LanguageSummary(len(corpus.symbols), length, capabilities=corpus.capabilities)
        values: dict[str, Any] = {"content": self.content}
        if self._keeps_negatives:
            values["negatives"] = True
        yield Member(values, self.title, self.content[:12], size)

    def check_data(self, data: DataSettings) -> None:
        with error_context(self.path):
            left = self._corpus.training_strings(data)
            if left < min(data.test_strings, data.training_strings) and not self.test_path:
                warn(f"only {left:,} strings are left to train on; lower data.test_strings")

    @classmethod
    def generate(cls, values: Mapping[str, Any], source: str | None) -> Language:
        objective: Objective = "recognition" if values.get("negatives") else "next_symbol"
        return cls.load_if_unchanged(values["content"], source, [objective])._corpus

    @classmethod
    def restore(
        cls, recipe: Mapping[str, Any], arrays: Mapping[str, Any], source: str | None
    ) -> Language:
        return Corpus.from_arrays(arrays)
