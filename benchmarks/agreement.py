"""Final KLs of the compiled and the reference backend, against the spread between seeds."""

import argparse
import statistics

import torch

import fslm
from benchmarks.common import print_table
from fslm.learners.neural.dispatch import train
from fslm.learners.neural.training import Training

CELLS = [(2, 2, 1), (4, 2, 2), (4, 4, 4), (8, 4, 2), (8, 8, 8), (16, 4, 4)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--strings", type=int, default=1_000)
    parser.add_argument("--max-length", type=int, default=16)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    torch.set_num_threads(1)
    rows = []
    for cell in CELLS:
        automaton, row = fslm.random_dpfsa(*cell), [", ".join(map(str, cell))]
        strings = automaton.sample(options.strings, 1, options.max_length)
        for kind in ("lstm", "transformer"):
            for backend in ("reference", "compiled"):
                values = []
                for seed in range(options.seeds):
                    training = Training(fslm.learner(kind, hidden_size=16), strings, seed)
                    model = train(training, backend, "cpu")
                    estimate = fslm.kl(automaton, model, strings=500, max_length=options.max_length)
                    values.append(estimate.value)
                row.append(f"{statistics.mean(values):.3f} ± {statistics.stdev(values):.3f}")
        rows.append(row)
    kinds = [f"{k}, {b}" for k in ("LSTM", "Transformer") for b in ("reference", "compiled")]
    print_table(["States, symbols, rank", *kinds], rows)


if __name__ == "__main__":
    main()
