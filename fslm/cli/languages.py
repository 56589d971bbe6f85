"""Commands for single automata and models. A MODEL is an automaton or a checkpoint."""

import json
import math
import sys
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from fslm.core.errors import FslmError, located
from fslm.study.overrides import assignments

Format = Annotated[
    str | None, typer.Option(help="h5, yaml, att or pautomac; by default the file's name says.")
]
SymbolTable = Annotated[
    Path | None,
    typer.Option("--symbols", help="An AT&T file's symbol table; by default NAME.syms beside it."),
]
Normalize = Annotated[bool, typer.Option("--normalize", help="Rescale weights to sum to one.")]
Code = Annotated[Path | None, typer.Option(help="The Python file of a plug-in's checkpoint.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Seed = Annotated[int, typer.Option(min=0)]
Output = Annotated[Path, typer.Option("--output", "-o")]


def _show(facts: Mapping[str, Any], as_json: bool, uncomputed: Collection[str] = ()) -> None:
    known = {k: None if isinstance(v, float) and math.isnan(v) else v for k, v in facts.items()}
    # JSON has no word for infinity, but every parser reads 1e999 as it.
    texts = {k: "1e999" if v == math.inf else json.dumps(v) for k, v in known.items()}
    if as_json:
        print("{" + ", ".join(f'"{name}": {text}' for name, text in texts.items()) + "}")
        return
    for name, text in texts.items():
        words = {
            "1e999": "inf",
            "null": "cannot be computed" if name in uncomputed else "not defined",
        }
        print(f"{name}: {words.get(text, text)}")


def inspect(
    automaton: Path,
    as_json: AsJson = False,
    format: Format = None,
    symbols: SymbolTable = None,
    normalize: Normalize = False,
) -> None:
    """An automaton's sizes, rank, entropy and expected length."""
    from fslm.formats.automata import read_automaton
    from fslm.languages.automata import summary

    read = read_automaton(automaton, format, symbols, normalize)
    with located(automaton):
        facts = summary.inspect(read)
    _show(facts, as_json, uncomputed=("entropy", "entropy_se", "expected_length"))
    if facts["entropy"] is None:
        lost = "entropy" if facts["expected_length"] else "entropy and expected length"
        print(f"Its {lost} cannot be computed: its strings are too long.", file=sys.stderr)
    elif not facts["entropy_exact"]:
        print("It is nondeterministic, so its entropy is an estimate by sampling.", file=sys.stderr)
    if facts["rank"] is None:
        print("It has no rank: a softmax cannot give a symbol probability zero.", file=sys.stderr)


def score(
    model: Path,
    strings: Path,
    format: Annotated[
        str | None, typer.Option(help="Of the strings (plain, pautomac), or else of the model.")
    ] = None,
    model_format: Format = None,
    symbols: SymbolTable = None,
    normalize: Normalize = False,
    code: Code = None,
) -> None:
    """One natural-log probability for each line of a strings file."""
    from fslm.formats.models import load
    from fslm.formats.strings import FORMATS, read_strings

    if format not in (None, *FORMATS):
        format, model_format = None, format
    loaded = load(model, format=model_format, symbols=symbols, normalize=normalize, code=code)
    scores = loaded.log_probs(read_strings(strings, format, loaded.alphabet))
    sys.stdout.write("".join(f"{value!r}\n" for value in scores.tolist()))


def sample(
    model: Path,
    count: Annotated[int, typer.Option("--count", "-n", min=0)] = 10,
    seed: Seed = 0,
    max_length: Annotated[
        int | None,
        typer.Option(min=1, help="Cut here. A checkpoint's default is its study's, or 1000."),
    ] = None,
    format: Format = None,
    symbols: SymbolTable = None,
    normalize: Normalize = False,
    code: Code = None,
) -> None:
    """Draw strings, one a line. A blank line is the empty string."""
    from fslm.formats.models import load
    from fslm.formats.strings import format_strings

    loaded = load(model, format=format, symbols=symbols, normalize=normalize, code=code)
    with located(model):
        strings = loaded.sample(count, seed, max_length)
        sys.stdout.write(format_strings(strings))
    if cut := int(strings.cut.sum()):
        print(f"{cut} strings were cut at {strings.lengths.max()} symbols.", file=sys.stderr)


def kl(
    p: Path,
    q: Path,
    as_json: AsJson = False,
    count: Annotated[
        int, typer.Option("--count", "-n", min=2, help="Strings to draw, for an estimate.")
    ] = 2_000,
    seed: Seed = 0,
    max_length: Annotated[
        int | None, typer.Option(min=1, help="Cut both here; by default a checkpoint's own cut.")
    ] = None,
    format: Format = None,
    symbols: SymbolTable = None,
    normalize: Normalize = False,
    code: Code = None,
) -> None:
    """KL from P to Q in nats per string: exact for two deterministic automata, else estimated."""
    from fslm.evaluation import divergence
    from fslm.formats.models import load

    first, second = (
        load(path, format=format, symbols=symbols, normalize=normalize, code=code)
        for path in (p, q)
    )
    length = max_length or divergence.own_length(first, second)
    value, se, exact = divergence.kl(first, second, strings=count, seed=seed, max_length=length)
    _show({"kl": value, "kl_se": se, "exact": exact, "max_length": length}, as_json)


def learn(
    strings: Path,
    kind: Annotated[str, typer.Option(help="A learner, as in a config: spectral, lstm, ngram, …")],
    output: Output,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="A learner's setting.")
    ] = None,
    seed: Seed = 0,
    alphabet: Annotated[
        str | None, typer.Option(help="Every symbol, with spaces between; by default those seen.")
    ] = None,
    format: Annotated[str | None, typer.Option(help="plain or pautomac.")] = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda"], typer.Option(help="Where a network trains.")
    ] = "auto",
    validation: Annotated[
        Path | None,
        typer.Option(help="Strings to validate on; else a tenth is held out, if needed."),
    ] = None,
) -> None:
    """Fit a learner to a strings file, and write a checkpoint."""
    from fslm.formats.models import save
    from fslm.formats.strings import read_strings
    from fslm.study.sweeps import parse_study_learner

    if output.suffix.lower() != ".safetensors":
        raise FslmError(f"{output}: a checkpoint's name must end in .safetensors")
    variants = parse_study_learner(kind, {**assignments(settings), "kind": kind}, kind).variants
    if len(variants) > 1:
        raise FslmError("--set takes one value for each setting; to sweep, run a study")
    names = list(dict.fromkeys(alphabet.split())) if alphabet else None
    sample = read_strings(strings, format, names)
    held_out = read_strings(validation, format, sample.alphabet) if validation else None
    print(f"Fitting {kind} to {len(sample):,} strings.", file=sys.stderr)
    with located(strings):
        model = variants[0].settings.fit(sample, seed, held_out, device=device)
    save(model, output)
    facts = "".join(f", {name}: {value}" for name, value in model.facts.items())
    print(f"Wrote {output}{facts}", file=sys.stderr)


def convert(
    source: Annotated[Path, typer.Argument(metavar="IN")],
    target: Annotated[Path, typer.Argument(metavar="OUT")],
    format: Format = None,
    to: Format = None,
    symbols: SymbolTable = None,
    normalize: Normalize = False,
    minimise: Annotated[
        bool, typer.Option("--minimise", "--minimize", help="Merge equivalent states.")
    ] = False,
) -> None:
    """Write an automaton in another format."""
    from fslm.formats.automata import read_automaton, write_automaton
    from fslm.languages.automata import minimise as minimising

    automaton = read_automaton(source, format, symbols, normalize)
    with located(source):
        automaton = minimising.minimise(automaton) if minimise else automaton
    write_automaton(automaton, target, to)


def equivalent(
    p: Path,
    q: Path,
    as_json: AsJson = False,
    format: Format = None,
    symbols: SymbolTable = None,
    normalize: Normalize = False,
) -> None:
    """Whether two automata give every string the same probability. If not, exit 1 and show one."""
    from fslm.evaluation.equivalence import counterexample
    from fslm.formats.automata import read_automaton

    found = counterexample(*(read_automaton(path, format, symbols, normalize) for path in (p, q)))
    string = {} if found is None else {"counterexample": list(found)}
    _show({"equivalent": found is None, **string}, as_json)
    raise typer.Exit(found is not None)


def draw(
    automaton: Path,
    output: Output,
    format: Format = None,
    symbols: SymbolTable = None,
    normalize: Normalize = False,
) -> None:
    """Draw an automaton as .png, .pdf or .svg, or write it as .dot for Graphviz."""
    from fslm.formats.automata import read_automaton
    from fslm.report.automaton_picture import draw_automaton

    draw_automaton(read_automaton(automaton, format, symbols, normalize), output)
