"""This module stores learned models as safetensors files.

The weights are the tensors, and everything else is JSON in the header's metadata.

A *checkpoint* is such a file. A *learner* is the method that fitted the model, such as an LSTM with
its settings, and its *recipe* is those settings as JSON. A *plug-in* is a learner or a network that
the user wrote in Python. The *seal* is the file's checksum of its own bytes (see seal.py).
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import safetensors.numpy

from fslm.core.errors import DivergedError, FslmError
from fslm.core.examples import Labelling
from fslm.formats import packing, seal
from fslm.languages.automata.graph import Graph
from fslm.learners.automata.dfa import DFAModel
from fslm.learners.automata.model import AutomatonLearner, AutomatonModel
from fslm.learners.base import LearnedModel
from fslm.learners.diverged import DIVERGED
from fslm.learners.factory import learner_from_recipe
from fslm.learners.plugins.source import Source
from fslm.learners.registry import learner_class
from fslm.learners.unreached import NOT_REACHED

# A safetensors file begins with the size of its JSON header, in this many bytes.
_SIZE_BYTES = 8


def encode(model: LearnedModel, record: Mapping[str, Any] | None = None) -> bytes:
    """Return a model's checkpoint. `record` is its provenance: how a study made it."""
    weights = {name: np.array(array, order="C") for name, array in model.weights().items()}
    # A checkpoint that has none of these fields keeps version 1, which older releases can read.
    newer_fields: dict[str, Any] = {}
    # A plug-in's `probe` holds its scores on a few strings, which it must give again when loaded.
    if model.fingerprint:
        newer_fields["probe"] = model.fingerprint
    # `checks` holds the losses that were measured at each validation step of training.
    if model.checks:
        newer_fields["checks"] = model.checks
    # A model with large integer arrays has them compressed into one tensor of bytes.
    if model.packed:
        integer_names = [name for name, array in weights.items() if array.dtype == np.int64]
        integer_arrays = {name: weights.pop(name) for name in integer_names}
        weights["packed"], newer_fields["packed"] = packing.pack(integer_arrays)
    version = seal.CHECKPOINT_VERSION if newer_fields else seal.FORMAT_VERSION
    # An older release would take a model of labels for a language model, so it must refuse it.
    if model.labelling:
        newer_fields["labelling"] = model.labelling.as_json()
        version = seal.LABELS_VERSION
    fields = {
        **newer_fields,
        "format_version": version,
        "settings": model.learner.recipe(),
        "alphabet": model.alphabet,
        "loss_curve": [float(f"{loss:.7g}") for loss in model.loss_curve],
        "facts": model.facts,  # what training found out, such as a chosen rank
        "provenance": record or {},
    }
    metadata = {name: json.dumps(value, sort_keys=True) for name, value in fields.items()}
    content = safetensors.numpy.save(weights, {**metadata, "seal": seal.BLANK})
    # Equal models must give files with equal bytes. But safetensors orders the header's keys
    # differently in each process, so they are sorted here, and the header is padded to its old
    # size.
    size, header = _header(content)
    ordered = json.dumps(header, sort_keys=True, separators=(",", ":"), ensure_ascii=False).encode()
    tensors = content[_SIZE_BYTES + size :]
    return seal.add_seal(content[:_SIZE_BYTES] + ordered.ljust(size) + tensors)


def _header(content: bytes) -> tuple[int, dict[str, Any]]:
    """Return the header's size in bytes, and the header."""
    size = int.from_bytes(content[:_SIZE_BYTES], "little")
    return size, json.loads(content[_SIZE_BYTES : _SIZE_BYTES + size])


def decode_fields(content: bytes) -> dict[str, Any]:
    """Return all that a checkpoint holds beside its weights. Its seal is not checked."""
    try:
        metadata = _header(content)[1]["__metadata__"]
        seal.check_version(metadata["format_version"], seal.LABELS_VERSION)
        return {name: json.loads(text) for name, text in metadata.items() if name != "seal"}
    except FslmError:
        raise
    except (ValueError, KeyError, TypeError):
        raise FslmError("it is damaged, or not a checkpoint of fslm") from None


def check_holds_model(fields: Mapping[str, Any]) -> None:
    """Refuse a checkpoint that only records why there is no model, given its decoded fields."""
    if DIVERGED in fields["facts"]:
        raise DivergedError(f"it holds no model, since its {fields['facts'][DIVERGED]}")
    if NOT_REACHED in fields["facts"]:
        raise FslmError(f"it holds no model, since its {fields['facts'][NOT_REACHED]}")


def decode(content: bytes, code: Source | None = None) -> LearnedModel:
    """Return the model that a checkpoint holds.

    A plug-in's checkpoint needs the user to give its `code`, since opening a file never runs code
    that the file names.
    """
    fields = decode_fields(content)
    seal.check_seal(content)
    check_holds_model(fields)
    learner = learner_from_recipe(fields["settings"], code, "settings")
    weights = safetensors.numpy.load(content)
    if "packed" in fields:
        weights |= packing.unpack(weights.pop("packed"), fields["packed"])
    model = learner.restore(fields["alphabet"], weights)
    model.loss_curve = np.array(fields["loss_curve"], np.float32)
    model.facts = fields["facts"]
    model.fingerprint = fields.get("probe")
    model.checks = fields.get("checks", [])
    learner.check_restored(model)
    if "labelling" in fields:
        model.labelling = Labelling.from_json(fields["labelling"])
    return model


def decode_graph(content: bytes) -> Graph:
    """Return the learned automaton or DFA in a checkpoint, and refuse any other kind of model."""
    kind = decode_fields(content).get("settings", {}).get("kind")
    if issubclass(learner_class(kind, "settings"), AutomatonLearner):
        model = decode(content)
        assert isinstance(model, AutomatonModel | DFAModel)
        return model.graph()
    raise FslmError(
        f"it is a checkpoint of kind {kind}, and an automaton is needed here; "
        "`fslm extract` gives one that behaves like it"
    )
