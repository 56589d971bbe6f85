"""A grammar's next-symbol distributions, and a study of it: `python -m benchmarks.grammars FILE`.

The baseline is genlm-grammar's rescaled Earley parser, if it is installed.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import yaml

import fslm
from benchmarks.common import print_table, processor
from fslm.languages.grammars.grammar import Grammar

Scorer = Callable[[tuple[str, ...]], np.ndarray]


def baseline(grammar: Grammar) -> Scorer | None:
    try:
        from genlm.grammar import CFG, EOS, Float
        from genlm.grammar.parse.earley_rescaled import EarleyLM
    except ImportError:
        return None
    names = [*(f"<{name}>" for name in grammar.nonterminals), *grammar.alphabet[::-1]]
    theirs = CFG(Float, names[0], set(grammar.alphabet))
    for left, right, weight in grammar.rules:
        theirs.add(weight, names[left], *(names[part] for part in right))
    model = EarleyLM(theirs)

    def score(string: tuple[str, ...]) -> np.ndarray:
        model.clear_cache()
        rows = (model.p_next(string[:length]) for length in range(len(string) + 1))
        return np.array([[row[name] for name in (*grammar.alphabet, EOS)] for row in rows])

    return score


def study(path: Path) -> tuple[float, float]:
    """Its seconds on one core, and its largest process in MB."""
    config = {
        "languages": [{"family": "file", "path": str(path.resolve())}],
        "data": {"strings": 4_000, "test_strings": 200, "max_length": 128},
        "learners": {"lstm": {"epochs": 1}, "ngram": {"order": [2, 4, 8]}},
        "evaluation": {"strings": 2_000},
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yaml").write_text(yaml.safe_dump(config))
        began, command = time.perf_counter(), [sys.executable, "-m", "fslm", "run", "--cores", "1"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1e3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("grammar", type=Path)
    parser.add_argument(
        "--length", type=int, default=300, help="the strings nearest this are timed"
    )
    options = parser.parse_args()
    grammar = fslm.load(options.grammar)
    strings = sorted(grammar.sample(500), key=lambda string: abs(len(string) - options.length))[:5]
    scorers = {"fslm": lambda string: np.exp(grammar.next_log_probs([string]))}
    scorers |= {"genlm-grammar": theirs} if (theirs := baseline(grammar)) else {}
    print(
        f"{processor()}; strings of {', '.join(str(len(string)) for string in strings)} symbols\n"
    )
    tables, seconds = {name: [] for name in scorers}, {name: [] for name in scorers}
    for string in [strings[0][:5], *strings]:  # the first prepares each parser
        for name, score in scorers.items():
            began = time.perf_counter()
            tables[name].append(score(string))
            seconds[name].append(time.perf_counter() - began)
    rows = []
    for name, own in seconds.items():
        gap = abs(np.concatenate(tables[name]) - np.concatenate(tables["fslm"])).max()
        ratio = sum(own[1:]) / sum(seconds["fslm"][1:])
        rows.append(
            [
                name,
                f"{np.mean(own[1:]):.3f} s",
                f"{max(own[1:]):.3f} s",
                f"{ratio:.1f}×",
                f"{gap:.0e}",
            ]
        )
    print_table(["Parser", "Mean", "Slowest", "Against fslm", "Largest difference"], rows)
    print(
        "A study with 2,000 evaluation strings: {:.0f} s, {:.0f} MB".format(*study(options.grammar))
    )


if __name__ == "__main__":
    main()
