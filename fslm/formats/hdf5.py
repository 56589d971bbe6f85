"""This module stores languages, datasets and other arrays as HDF5.

Files are built and read in memory, so HDF5 never has to lock one.

A file's *record*, or provenance, says how a study made it. A file is *sealed*, which means that it
carries a checksum of its own bytes (see seal.py). fslm's `Dataset` is a language's training, test
and validation strings, whereas `h5py.Dataset` is HDF5's word for one array.
"""

import io
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import h5py
import numpy as np

from fslm.core import limits
from fslm.core.errors import FslmError, warn
from fslm.core.examples import example_arrays, with_stored_labels
from fslm.core.strings import STRING_ARRAYS, Strings, string_arrays
from fslm.formats import family_yaml, seal
from fslm.languages.automata.graph import Graph
from fslm.languages.automata.probabilistic import Arcs
from fslm.languages.datasets import Dataset
from fslm.languages.grammars.grammar import Grammar
from fslm.languages.grammars.language import GrammarLanguage
from fslm.languages.mixtures.markov import MarkovMixture
from fslm.languages.named_model import NamedModel
from fslm.languages.structured import KnownLanguage, as_language

Record = Mapping[str, Any]  # a file's provenance: how a study made it

# Only integer and boolean arrays with more entries than this are compressed.
_LARGEST_UNCOMPRESSED = 4096


def encode_arrays(arrays: Mapping[str, Any], record: Record | None = None) -> bytes:
    """Return a sealed HDF5 file of these arrays. A tuple is stored as an array of texts."""
    buffer = io.BytesIO()
    with h5py.File(buffer, "w") as file:
        file.attrs["seal"] = np.bytes_(seal.BLANK)
        file.attrs["format_version"] = seal.FORMAT_VERSION
        if record is not None:
            file.attrs["provenance"] = json.dumps(record, sort_keys=True)
        for name, array in arrays.items():
            if isinstance(array, tuple):
                if any("\0" in text for text in array):
                    raise FslmError("HDF5 cannot hold a name with a NUL character")
                array = np.array(array, h5py.string_dtype())
            if array.size > _LARGEST_UNCOMPRESSED and array.dtype.kind in "iub":
                file.create_dataset(
                    name, data=array, compression="gzip", compression_opts=1, shuffle=True
                )
            else:
                file.create_dataset(name, data=array)
    return seal.add_seal(buffer.getvalue())


@contextmanager
def _open(content: bytes) -> Iterator[h5py.File]:
    """Open a file's bytes, check its version, and report any damage in one clear message."""
    try:
        with h5py.File(io.BytesIO(content), "r") as file:
            seal.check_version(file.attrs.get("format_version", seal.FORMAT_VERSION))
            yield file
    except FslmError:
        raise
    except (OSError, LookupError, ValueError, TypeError, RuntimeError, OverflowError) as error:
        raise FslmError(f"it is damaged, or not an HDF5 file of fslm's layout ({error})") from None


def _get_array(file: h5py.File, name: str, limit: int) -> h5py.Dataset:
    """Return the named array without reading it. It must have at most `limit` entries."""
    if not isinstance(file.get(name), h5py.Dataset):
        raise FslmError(f"it has no array named {name}")
    limits.check(f"the size of {name}", file[name].size, limit)
    return file[name]


def _read_names(file: h5py.File, name: str) -> list[str]:
    """Return the named array as a list of texts, even if it holds numbers."""
    entry = _get_array(file, name, limits.STATES_TIMES_SYMBOLS)
    is_text = h5py.check_string_dtype(entry.dtype)
    return [str(item) for item in (entry.asstr("utf-8") if is_text else entry)[()]]


def check_version(content: bytes) -> None:
    """Refuse a file that is not HDF5, or that has a newer format version."""
    with _open(content):
        pass


def decode_record(content: bytes) -> dict[str, Any]:
    """Return a file's provenance, which is empty if it has none."""
    with _open(content) as file:
        return json.loads(file.attrs.get("provenance", "{}"))


def decode_arrays(content: bytes) -> dict[str, Any]:
    """Return the arrays that `encode_arrays` was given."""
    arrays: dict[str, Any] = {}
    with _open(content) as file:

        def keep(name: str, entry: object) -> None:
            if isinstance(entry, h5py.Dataset):
                is_text = h5py.check_string_dtype(entry.dtype)
                arrays[name] = tuple(_read_names(file, name)) if is_text else entry[()]

        file.visititems(keep)
    return arrays


def encode_language(model: KnownLanguage) -> bytes:
    """Return the bytes of an HDF5 file that holds a language."""
    if isinstance(model, NamedModel):
        family_yaml.settings_of(model)  # This refuses a language that runs a user's code.
    return encode_arrays(as_language(model).arrays())


def decode_language(content: bytes) -> Graph | Grammar | NamedModel:
    """Return the language in a file, or if that is an automaton, its weighted graph."""
    with _open(content) as file:
        if "train" in file:
            raise FslmError("it is a dataset, not an automaton")
        if "seal" in file.attrs:  # A file that the user wrote has none.
            try:
                seal.check_seal(content)
            except FslmError:
                warn("it does not match its checksum; unless you edited it, it is damaged")
        if "rules" in file:
            return GrammarLanguage.from_arrays(decode_arrays(content)).model
        if "settings" in file:
            model = family_yaml.from_settings(json.loads(_read_names(file, "settings")[0]))
            if isinstance(model, MarkovMixture) and model.chains is not None:
                # Another version of numpy may have drawn other chains than the stored ones.
                stored = _get_array(file, "chains", model.chains.size)[()]
                model.chains = stored.reshape(model.chains.shape)
            return model
        if "code" in file:
            raise FslmError(
                "its language is your own Python code, and a stored file never runs code; "
                "fslm.results(…).language(row, code=…) opens it"
            )
        if "initial" not in file and "provenance" in file.attrs:
            raise FslmError("it is a study's file, but holds no automaton or grammar")

        def array(name: str) -> np.ndarray:
            return _get_array(file, name, limits.ARCS)[()]

        return Graph.checked(
            _read_names(file, "alphabet"),
            array("initial"),
            array("final"),
            [array(f"arcs/{name}") for name in Arcs._fields],
            _read_names(file, "state_names") if "state_names" in file else None,
            logits=array("logits") if "logits" in file else None,
        )


def dataset_arrays(dataset: Dataset) -> dict[str, Any]:
    """Return the arrays that store a dataset, ready for `encode_arrays`."""
    parts = dataset._asdict()
    return {"alphabet": dataset.train.alphabet, **string_arrays(parts), **example_arrays(parts)}


def decode_dataset(content: bytes) -> Dataset:
    """Return the training, test and validation strings in a file. The last may be absent."""
    with _open(content) as file:
        alphabet = tuple(_read_names(file, "alphabet"))

        def strings(part: str) -> Strings:
            symbols, offsets, cut = (
                _get_array(file, f"{part}/{name}", limits.SAMPLED_SYMBOLS)[()]
                for name in STRING_ARRAYS
            )
            stored = Strings(alphabet, symbols, offsets, cut)
            if "labelling" not in file:
                return stored
            name = f"{part}/labels"
            labels = _get_array(file, name, limits.SAMPLED_SYMBOLS + limits.STRINGS)[()]
            arrays = {"labelling": _read_names(file, "labelling"), name: labels}
            return with_stored_labels(stored, arrays, part)

        return Dataset(
            strings("train"),
            strings("test"),
            strings("validation") if "validation" in file else None,
        )
