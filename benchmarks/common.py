"""What the training benchmarks share. It needs torch, numpy and pydantic alone."""

import platform
import re
from pathlib import Path

from fslm.core.strings import Strings
from fslm.learners.neural.architectures.lstm.settings import LSTM
from fslm.learners.neural.architectures.transformer.settings import Transformer

# The grid's diagonal: states, symbols and rank.
CELLS = [(2, 2, 2), (4, 4, 2), (8, 8, 4), (16, 16, 8), (32, 32, 16)]


def processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"model name\s*: (.*)", info.read_text()) if info.exists() else None
    return found[1] if found else platform.processor()


def operations(learner: LSTM | Transformer, strings: Strings) -> float:
    """The floating-point operations that forward and backward need for these strings.

    Products on real tokens alone. The LSTM's first input product, a table lookup, is left out.
    """
    counts = strings.token_counts.astype(float)
    head = learner.width * (len(strings.alphabet) + 1)
    if isinstance(learner, LSTM):
        weights = learner.parameters - 4 * learner.width * learner.embedding_size
        return 6 * (weights + head) * counts.sum()
    attention = learner.layers * learner.width * (counts * (counts + 1)).sum()
    return 6 * ((learner.parameters + head) * counts.sum() + attention)


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)
