"""This module defines the commands that score, sample, compare and fit language models.

A model here is anything that gives strings probabilities: an automaton, a grammar, or a checkpoint
(the file of a fitted model). A learner is a way to fit one, such as `lstm` with its settings. A
command's docstring is the text of its `--help`. The parameter `reading` stands for the options that
say how to read a language's file, which `with_reading_options` adds. `code` is the Python file of a
user's own model class (a plug-in).
"""

import sys
from pathlib import Path
from typing import Annotated, Literal, cast

import typer

from fslm.cli.options import (
    MODEL_HELP,
    AsJson,
    Assignments,
    Characters,
    Code,
    Column,
    Format,
    MaxLength,
    ModelPath,
    Reading,
    Seed,
    Separator,
    show,
    with_reading_options,
)
from fslm.core.errors import FslmError, error_context, format_names, warn
from fslm.core.text import has_ascii_space
from fslm.study.overrides import parse_assignments

_STRING_FORMATS = "plain, pautomac, abbadingo, labelled, fasta, jsonl, csv or tsv"


@with_reading_options
def score(
    model: ModelPath,
    strings: Annotated[
        Path, typer.Argument(metavar="STRINGS", help="The file of strings to score.")
    ],
    reading: Reading,
    format: Annotated[
        str | None,
        typer.Option(
            help=f"The format of STRINGS: {_STRING_FORMATS}. Any other name is taken as the format "
            "of MODEL."
        ),
    ] = None,
    model_format: Format = None,
    characters: Characters = False,
    separator: Separator = None,
    column: Column = None,
    code: Code = None,
) -> None:
    """Print the log-probability of each string in a file.

    The output has one natural logarithm for each string, whatever label the file gives it, and
    `-inf` for an impossible string. A symbol that the model does not know brings a warning. It is
    read as `<unk>` if the model has that symbol, and otherwise the string gets `-inf`.

    If the model was trained with `--objective recognition`, the output is each string's
    log-probability of being accepted, so a value above -0.693 means that it is accepted.

    Example: `fslm score parity.yaml strings.txt`
    """
    from fslm.formats.models import read_model
    from fslm.formats.strings import Layout, is_strings_format, read_rows, with_unknown_word
    from fslm.learners.base import LearnedModel

    # In other commands --format names the model's format, so it is accepted for that here too.
    if format and not is_strings_format(format):
        model_format = format
        format = None
    loaded = read_model(model, reading._replace(format=model_format), code)
    labelling = loaded.labelling if isinstance(loaded, LearnedModel) else None
    symbols, scorer = loaded.alphabet, loaded.log_probs
    if isinstance(loaded, LearnedModel) and labelling:
        if labelling.objective != "recognition":
            with error_context(model):
                loaded.check_language_model()
        symbols, scorer = labelling.symbols, loaded.accept_log_probs
    layout = Layout(format, characters, separator, column)
    # Each row is a string's line number in the file, and its list of symbols. `negatives` keeps the
    # strings that the file labels as outside the language.
    rows, _ = read_rows(strings, layout, symbols, negatives=True)
    if model_format == "k2":  # The toolkit k2 marks the end of a string with the label -1.
        rows = [(line, string[:-1] if string[-1:] == ["-1"] else string) for line, string in rows]
    alphabet = set(symbols)
    with error_context(strings):
        rows = with_unknown_word(rows, symbols)
        known = {line: string for line, string in rows if alphabet.issuperset(string)}
        # By default a line is split at white space, so a symbol that is itself a space gets lost.
        spaces = {symbol for symbol in alphabet if symbol.isspace() and has_ascii_space(symbol)}
        may_have_lost_spaces = spaces and not characters and not separator
        if may_have_lost_spaces and all(spaces.isdisjoint(string) for _, string in rows):
            warn("the model has white space as a symbol, which only --characters reads")
        unknown_lines = [line for line, _ in rows if line not in known]
        if unknown_lines:
            unknown = sorted({symbol for _, string in rows for symbol in string} - alphabet)
            warn(
                f"line {format_names(unknown_lines)}: the model's alphabet lacks "
                f"{format_names(unknown)}, so the "
                "score is -inf; `fslm learn --alphabet` gives a model more symbols"
            )
        scores = dict(zip(known, scorer(known.values()).tolist(), strict=True))
    sys.stdout.write("".join(f"{scores.get(line, '-inf')}\n" for line, _ in rows))


@with_reading_options
def sample(
    model: ModelPath,
    reading: Reading,
    count: Annotated[
        int, typer.Option("--count", "-n", min=0, help="The number of strings to sample.")
    ] = 10,
    seed: Seed = 0,
    max_length: Annotated[
        int | None,
        typer.Option(
            min=1,
            help="Cut strings off at this many symbols. With a checkpoint, the default is the "
            "length at which its study cut them, or 1000 if it has no study.",
        ),
    ] = None,
    characters: Characters = False,
    code: Code = None,
    length: Annotated[
        int | None,
        typer.Option(
            min=0,
            help="Sample only strings of exactly this length, in proportion to their "
            "probabilities. MODEL must be an automaton, a grammar or a named language.",
        ),
    ] = None,
) -> None:
    """Sample strings from a model, and print one on each line.

    A blank line is the empty string. The time taken is linear in a string's length, except for a
    plug-in. Once a string is longer than a Transformer's context, the Transformer reads the whole
    context again for each token.

    Example: `fslm sample parity.yaml -n 5 --seed 1`
    """
    from fslm.formats.models import read_language_model
    from fslm.formats.strings import format_strings
    from fslm.languages.length_sampling import sample_by_length

    if length is not None and max_length is not None:
        raise FslmError("give --length or --max-length, not both")
    loaded = read_language_model(model, reading, code)
    # Symbols are normally printed with spaces between them, which would hide a symbol that is a
    # space. So if each symbol is one character, they are printed with nothing between them.
    if not characters and any(map(str.isspace, loaded.alphabet)):
        characters = all(len(symbol) == 1 for symbol in loaded.alphabet)
        if characters:
            print("White space is a symbol, so these are as --characters reads.", file=sys.stderr)
    with error_context(model):
        if length is None:
            strings = loaded.sample(count, seed, max_length)
        else:
            strings = sample_by_length(loaded, count, length, seed=seed)
        sys.stdout.write(format_strings(strings, characters=characters))
    # A string is cut if it reached the length limit before the model ended it.
    cut = int(strings.cut.sum())
    if cut:
        print(f"Strings that were cut at {strings.lengths.max()} symbols: {cut}.", file=sys.stderr)


@with_reading_options
def kl(
    p: Annotated[Path, typer.Argument(metavar="P", help=f"The true distribution. {MODEL_HELP}")],
    q: Annotated[
        Path,
        typer.Argument(metavar="Q", help="The model to compare with P, in any of the same forms."),
    ],
    reading: Reading,
    as_json: AsJson = False,
    count: Annotated[
        int,
        typer.Option(
            "--count",
            "-n",
            min=2,
            help="The number of strings to sample from P, if the KL is estimated.",
        ),
    ] = 2_000,
    seed: Seed = 0,
    max_length: MaxLength = None,
    code: Code = None,
) -> None:
    """Print the KL divergence from P to Q, in nats per string.

    The output gives `kl`, its standard error `kl_se`, whether it is `exact`, and the `max_length`
    at which strings were cut off, if they were. The KL is exact for two deterministic automata,
    unless their product exceeds the limit on arcs. Otherwise it is estimated on strings sampled
    from P, which can miss rare events. In JSON, infinity is written as `1e999`.

    Example: `fslm kl parity.yaml model.safetensors`
    """
    from fslm.evaluation import divergence
    from fslm.formats.models import read_language_model

    first = read_language_model(p, reading, code)
    second = read_language_model(q, reading, code)
    length = max_length or divergence.training_max_length(first, second)
    value, se, exact = divergence.kl(first, second, strings=count, seed=seed, max_length=length)
    show({"kl": value, "kl_se": se, "exact": exact, "max_length": length}, as_json)


def learn(
    strings: Annotated[
        Path, typer.Argument(metavar="STRINGS", help="The file of training strings.")
    ],
    kind: Annotated[
        str,
        typer.Option(help="The kind of learner, as in a config, such as spectral, lstm or ngram."),
    ],
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", help="The checkpoint to write. Its name must end in .safetensors."
        ),
    ],
    settings: Assignments = None,
    seed: Seed = 0,
    alphabet: Annotated[
        str | None,
        typer.Option(
            help="All the symbols, separated by spaces. By default, the alphabet holds the symbols "
            "of the training and the validation strings."
        ),
    ] = None,
    format: Annotated[
        str | None, typer.Option(help=f"The format of the files of strings: {_STRING_FORMATS}.")
    ] = None,
    characters: Characters = False,
    separator: Separator = None,
    column: Column = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda"],
        typer.Option(help="The device on which a network is trained."),
    ] = "auto",
    validation: Annotated[
        Path | None,
        typer.Option(
            help="A file of validation strings. Without it, a learner that needs some holds out "
            "a tenth of STRINGS."
        ),
    ] = None,
    objective: Annotated[
        Literal["next_symbol", "recognition"],
        typer.Option(
            help="What the model learns: the next symbol of the positive strings, or whether a "
            "string is in the language, which needs labelled files."
        ),
    ] = "next_symbol",
    labels: Annotated[
        Path | None,
        typer.Option(
            "--labels",
            "--labels-path",
            help="A file with a label on each line, for the strings of STRINGS. For FLaRe's "
            "main.tok, the default is the labels.txt beside it.",
        ),
    ] = None,
    validation_labels: Annotated[
        Path | None, typer.Option(help="The labels of the validation strings, like --labels.")
    ] = None,
    init: Annotated[
        Path | None,
        typer.Option(
            help="The checkpoint of a network of the same kind, to start from. Any size that "
            "--set leaves out is taken from it."
        ),
    ] = None,
) -> None:
    """Fit a learner to a file of strings, and write a checkpoint.

    Any learner of a config can be used except the oracle, and `--set` gives its settings. With
    `--validation`, the command also prints the model's perplexity on those strings, or under
    `--objective recognition` its accuracy.

    Example: `fslm learn strings.txt --kind ngram -o model.safetensors`
    """
    from fslm.cli.training_files import TrainingFile, read_training_files
    from fslm.core.examples import Examples
    from fslm.evaluation.accuracy import score_accuracy
    from fslm.evaluation.scores import score_on_corpus
    from fslm.formats.models import load, save
    from fslm.formats.strings import Layout
    from fslm.learners.base import LearnedModel
    from fslm.learners.neural.settings import NeuralLearner
    from fslm.study.sweeps import parse_study_learner

    if output.suffix.lower() != ".safetensors":
        raise FslmError(f"{output}: a checkpoint's name must end in .safetensors")
    # In a config, a list of values gives a variant of the learner for each value (a sweep).
    values = {**parse_assignments(settings), "kind": kind}
    if init:
        values["init"] = str(init)
    _, variants, code, *_ = parse_study_learner(kind, values, kind)
    if len(variants) > 1:
        raise FslmError("--set takes one value for each setting; to sweep, run a study")
    learner = variants[0].settings.pinned(None)
    learner.check_objective(objective)
    start = None
    if isinstance(learner, NeuralLearner) and learner.init_file:
        start = cast(LearnedModel, load(learner.init_file, code=code))
        with error_context(learner.init_file):
            learner.sized_like(start.learner.recipe(), start.facts)
    if validation_labels and not validation:
        raise FslmError("--validation-labels is given, but --validation is not")
    given_symbols = alphabet.split() if alphabet else []
    if alphabet and characters and any(len(symbol) > 1 for symbol in given_symbols):
        given_symbols = list(alphabet)  # The characters were given without spaces, as "abc".
    given_symbols = list(dict.fromkeys(given_symbols))
    layout = Layout(format, characters, separator or None, column or None)
    training, held_out = read_training_files(
        TrainingFile(strings, labels),
        TrainingFile(validation, validation_labels) if validation else None,
        layout,
        given_symbols or None,
        objective,
    )
    empty = int((training.lengths == 0).sum())
    note = f" ({empty:,} empty, as a blank line is)" if empty else ""
    symbols = training.alphabet
    if isinstance(training, Examples):
        note += f", of which {training.target_labels.sum():,} are positive"
        symbols = training.labelling.symbols
    print(
        f"Fitting {kind} to {len(training):,} strings{note}, over an alphabet of "
        f"{len(symbols):,} symbols: {format_names(symbols)}.",
        file=sys.stderr,
    )
    with error_context(strings):
        model = learner.fit(training, seed, held_out, device=device, init=start)
    save(model, output)
    facts = "".join(f", {name}: {value}" for name, value in model.facts.items())
    print(f"Wrote {output}{facts}", file=sys.stderr)
    if isinstance(held_out, Examples):
        from fslm.report.tables import four_decimals

        scores = score_accuracy(model, held_out)
        print(
            f"Accuracy on {validation}: {four_decimals(scores['accuracy'])}, where a constant "
            f"guess has {scores['chance']:.4f}",
            file=sys.stderr,
        )
    elif held_out:
        perplexity = score_on_corpus(model, held_out)["perplexity"]
        print(f"Perplexity per token on {validation}: {perplexity:.5g}", file=sys.stderr)
