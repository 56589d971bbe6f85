"""This module maps an alphabet to a pretrained model's tokens.

A symbol is the token for a space and its name, and the end of a string is the token for a newline.
Strings are never tokenised as text, which could join two symbols into one token.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from pathlib import Path

from tokenizers import Tokenizer

from fslm.core.errors import FslmError, clip_message, format_names, short_repr
from fslm.learners.huggingface import layout


@lru_cache(maxsize=4)
def _tokenizer(content: bytes) -> Tokenizer:
    try:
        tokenizer = Tokenizer.from_buffer(content)
    except Exception as error:
        raise FslmError(clip_message(f"its {layout.TOKENIZER} is damaged: {error}")) from None
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return tokenizer


def _single_token(tokenizer: Tokenizer, text: str) -> int | None:
    """Return the id of the one token that spells `text`, or None if there is no such token."""
    # Some tokenizers, such as Llama 2's, put a space of their own at the start of any text. So the
    # text is also tried after a word, whose tokens are then taken off.
    for word in ("", "a"):
        before = tokenizer.encode(word, add_special_tokens=False).ids
        ids = tokenizer.encode(word + text, add_special_tokens=False).ids
        if ids and ids[:-1] == before:
            return ids[-1]
    return None


def token_ids(folder: Path, alphabet: Sequence[str], renamed: Mapping[str, str]) -> list[int]:
    """Return the id of each symbol's token, and then the newline's. `renamed` is `tokens`."""
    alphabet = [str(symbol) for symbol in alphabet]  # The number 0 is the symbol "0".
    tokenizer = _tokenizer((folder / layout.TOKENIZER).read_bytes())
    # A tokenizer gives its "unknown" token, or another special one, for a text that it lacks.
    added = tokenizer.get_added_tokens_decoder()
    unusable = {None, *(token for token, entry in added.items() if entry.special)}
    unusable.add(tokenizer.token_to_id(getattr(tokenizer.model, "unk_token", None) or ""))

    newline = _single_token(tokenizer, "\n")
    if newline is None or newline in unusable:
        raise FslmError("its tokenizer has no token for a newline, which ends each string")
    ids = [_single_token(tokenizer, f" {renamed.get(symbol, symbol)}") for symbol in alphabet]
    refused = [symbol for symbol, token in zip(alphabet, ids, strict=True) if token in unusable]
    if refused:
        names = format_names([renamed.get(symbol, symbol) for symbol in refused])
        raise FslmError(
            f"the model has no single token for a space and {names}; map each such symbol to a "
            f"word that has one, as in tokens: {{{short_repr(refused[0])}: x}}"
        )

    owners = {newline: "the end of a string"}
    for symbol, token in zip(alphabet, ids, strict=True):
        assert token is not None
        if token in owners:
            raise FslmError(
                f"{owners[token]} and {short_repr(symbol)} would be the same token; give each its "
                "own with tokens"
            )
        owners[token] = short_repr(symbol)
    _, *symbol_ids = owners  # The first key is the newline.
    return [*symbol_ids, newline]
