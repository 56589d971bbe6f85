"""Measure spectral learning: `python -m benchmarks.spectral DATA [--only PART ...]`.

DATA holds the folders pautomac/ and wind/. Times are CPU seconds on one thread.
"""

import argparse
import os
import resource
import time
import warnings
from pathlib import Path

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"

from itertools import product  # noqa: E402

import numpy as np  # noqa: E402

from fslm import SpectralRNN, WeightedAutomaton  # noqa: E402
from fslm.evaluation.pautomac import pautomac_optimum, pautomac_score  # noqa: E402
from fslm.formats.pautomac_solution import read_solution  # noqa: E402
from fslm.formats.series import read_series  # noqa: E402
from fslm.formats.strings import read_strings  # noqa: E402
from fslm.learners.spectral.settings import Spectral  # noqa: E402
from fslm.sequences.forecast import ForecastSettings, forecast_series  # noqa: E402


def peak_memory() -> str:
    return f"peak memory so far {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB"


def random_target(generator: np.random.Generator, states: int, dimension: int) -> WeightedAutomaton:
    transitions = generator.normal(0, (states * dimension) ** -0.5, (states, dimension, states))
    return WeightedAutomaton(
        generator.normal(size=states), transitions, generator.normal(size=(states, 2))
    )


def relative_mse(found: np.ndarray, true: np.ndarray) -> float:
    return float(np.sum((found - true) ** 2) / np.sum(true**2))


def recovery_error(model: SpectralRNN, dimension: int, counts: list[int], seed: int) -> float:
    """From noise-free examples, on sequences of length 10."""
    generator, basis = np.random.default_rng(seed), model.basis_length
    target = random_target(generator, model.states, dimension)
    sizes = zip(counts, (basis, 2 * basis, 2 * basis + 1), strict=True)
    sequences = [x for size in sizes for x in generator.normal(size=(*size, dimension))]
    test = generator.normal(size=(1000, 10, dimension))
    with warnings.catch_warnings(action="ignore"):
        model.fit(sequences, target(sequences))
    return relative_mse(model.predict(test), target(test))


def exact(data: Path) -> None:
    basis = [np.eye(3)[list(word)] for n in range(4) for word in product(range(3), repeat=n)]
    errors, minimal = [], 0
    for states in range(1, 21):
        generator = np.random.default_rng(states)
        target, test = random_target(generator, states, 3), generator.normal(size=(1000, 10, 3))
        learned = WeightedAutomaton.from_hankel(*target.hankel_blocks(basis, basis))
        errors.append(relative_mse(learned(test), target(test)))
        minimal += learned.states == states
    print(f"exact blocks, 1 to 20 states: {minimal} minimal, worst relative MSE {max(errors):.0e}")
    worst = max(recovery_error(SpectralRNN(), 3, [9, 81, 243], seed) for seed in range(20))
    print(f"d^l examples, 20 targets: worst relative MSE {worst:.0e}")


def few_examples(data: Path) -> None:
    methods = ["least_squares", "nuclear_norm", "iht", "tiht", "tensor_train"]
    for count, method in product([120, 200], methods):
        model = SpectralRNN(recovery=method, ridge=1e-9 if method == "least_squares" else 0)
        errors = [recovery_error(model, 3, [count] * 3, seed) for seed in range(9)]
        print(
            f"{count} examples, {method}: median {np.median(errors):.0e}, worst {max(errors):.0e}"
        )


def tensor_train(data: Path) -> None:
    start = time.process_time()
    error = recovery_error(SpectralRNN(3, 3, "tensor_train"), 23, [8000] * 3, 0)
    print(f"dense tensor {23**7 * 2 * 8 / 1e9:.0f} GB: relative MSE {error:.0e}", end=", ")
    print(f"{time.process_time() - start:.0f} s, {peak_memory()}")


def pautomac(data: Path) -> None:
    folder, results = data / "pautomac", []
    problems = sorted(int(path.name.split(".")[0]) for path in folder.glob("*.pautomac.train"))
    if not problems:
        raise SystemExit(f"{folder} holds no PAutomaC problem")
    print("problem, optimum; then score, excess % and seconds, unrefined and refined")
    for problem in problems:
        train, test = (
            read_strings(folder / f"{problem}.pautomac.{end}") for end in ("train", "test")
        )
        solution = read_solution(folder / f"{problem}.pautomac_solution.txt")
        optimum, row = pautomac_optimum(solution), []
        for refine in (False, True):
            start = time.process_time()
            score = pautomac_score(solution, Spectral(refine=refine).fit(train).log_probs(test))
            row += [score, 100 * (score / optimum - 1), time.process_time() - start]
        print(f"{problem:2}", *(f"{value:9.4f}" for value in [optimum, *row]), flush=True)
        results.append(row)
    for name, summary in [("median", np.median(results, 0)), ("worst", np.max(results, 0))]:
        _, excess, seconds, _, refined_excess, refined_seconds = summary
        print(f"{name}: unrefined {excess:.3f}% in {seconds:.1f} s", end=", ")
        print(f"refined {refined_excess:.3f}% in {refined_seconds:.1f} s")
    print(peak_memory())


def wind(data: Path) -> None:
    paths = [path for path in sorted((data / "wind").glob("*")) if path.suffix.lower() == ".csv"]
    if not paths:
        raise SystemExit(f"{data / 'wind'} holds no CSV file")
    for path, horizon in product(paths, [1, 3, 6]):
        start = time.process_time()
        result = forecast_series(read_series(path, "Wspd (m/s)"), ForecastSettings(horizon=horizon))
        errors = ", ".join(f"{name} {error:.4f}" for name, error in result.rmse.items())
        print(f"{path.name}, {horizon} h: {errors}; {time.process_time() - start:.1f} s")


def main() -> None:
    parts = {part.__name__: part for part in (exact, few_examples, tensor_train, wind, pautomac)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    arguments = parser.parse_args()
    for name in arguments.only:
        parts[name](arguments.data)


if __name__ == "__main__":
    main()
