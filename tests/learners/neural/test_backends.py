"""Every backend against the reference network's autograd, with dropout masks shared."""

import contextlib
import copy
import ctypes
import math
import os
import shutil
import subprocess
from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import fslm
from fslm import FslmError, Strings
from fslm.core.errors import DivergedError
from fslm.formats import checkpoint
from fslm.learners.factory import learner
from fslm.learners.neural import devices, dispatch, masks, networks
from fslm.learners.neural.architectures.residual.settings import Residual
from fslm.learners.neural.architectures.transformer.settings import Positions
from fslm.learners.neural.architectures.transformer.stacked import StackedTransformer
from fslm.learners.neural.backend_choice import choose_backend
from fslm.learners.neural.backends.compiled import CompiledStepper
from fslm.learners.neural.backends.passes import plan_passes
from fslm.learners.neural.backends.reference import ReferenceStepper
from fslm.learners.neural.backends.stacked import ModelStack
from fslm.learners.neural.backends.stacking import (
    batch_lengths,
    count_launches,
    passes_of,
    plan_stacks,
)
from fslm.learners.neural.backends.unpadded import UnpaddedStepper
from fslm.learners.neural.dispatch import train, train_stacked
from fslm.learners.neural.kernels import calls, library
from fslm.learners.neural.loop import SnapshotStore, run_steps
from fslm.learners.neural.schedule import Schedule
from fslm.learners.neural.training import Training
from tests.support import ROOT

# test_kernel_builds.py runs this file again on builds of its own.
LIBRARIES = {found.name: found for found in library.runnable()}
if "FSLM_TEST_KERNELS" in os.environ:
    paths = map(Path, os.environ["FSLM_TEST_KERNELS"].split(os.pathsep))
    LIBRARIES = {path.stem: library.Library(path, path.stem) for path in paths}
KERNELS = [f"kernels-{name}" for name in LIBRARIES]
NEEDS_GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
DEVICES = ["cpu", pytest.param("cuda", marks=NEEDS_GPU)]
BACKENDS = [*KERNELS, "torch", "stacked"]
SMALL = {
    "lstm": {"layers": 3, "width": 48, "embedding_size": 16},
    "transformer": {"layers": 2, "width": 32, "heads": 2, "feed_forward": 80},
    "gru": {"layers": 2, "width": 21, "embedding_size": 5},
    "elman": {"layers": 2, "width": 32, "embedding_size": 20},
    "ssm": {"width": 32, "feed_forward": 21},
    "deltanet": {"width": 32, "heads": 2, "feed_forward": 16},
}
COMPILED = SMALL | {
    "stack_rnn": {"layers": 2, "width": 21, "embedding_size": 6, "stack_width": 3},
    "second_order_rnn": {"states": 19},
    "mamba2": {"width": 20},
    "gated_deltanet": {"width": 20, "feed_forward": 21},
}
# Each way that a kind's kernel can go.
VARIANTS = {
    "lstm": [{}, {"width": 7}],
    "transformer": [
        *({"positions": name} for name in get_args(Positions)),
        {"positions": "learned", "window": 1},
        {"positions": "rotary", "window": 13},
        {"positions": "alibi", "window": 5},
    ],
    "mamba2": [{}, {"width": 32, "state_size": 8, "head_size": 32, "expand": 3}],
    "gated_deltanet": [
        {},
        {"signed": True, "reflections": 3, "gated": False},
        {"heads": 1, "value_size": 48, "reflections": 2},
    ],
    "ssm": [{}, {"signed": True}],
    "deltanet": [{}, {"signed": True, "reflections": 3}, {"heads": 1, "reflections": 2}],
    "stack_rnn": [{}, {"layers": 1, "stack_width": 17, "stack_depth": 2}, {"controller": "elman"}],
    "second_order_rnn": [{"states": 70}, {"activation": "tanh"}],
}


def cases(backends, varied=True):
    """Each of these backends, with each kind that has it."""
    return pytest.mark.parametrize(
        ("backend", "kind", "sizes"),
        [
            pytest.param(b, kind, sizes | own, id="-".join([b, kind, *map(str, own.values())]))
            for b in backends
            for kind, sizes in (COMPILED if b in KERNELS else SMALL).items()
            for own in (VARIANTS.get(kind, [{}]) if varied else [{}])
        ],
    )


def with_dropout(kind, dropout, **values):
    return learner(kind, **values, **({} if kind == "second_order_rnn" else {"dropout": dropout}))


def test_every_kind_with_a_fast_path_is_tested_here():
    assert {one.kind for one in devices.stacking_learners()} == {*SMALL}
    kernels = (ROOT / "fslm/learners/neural/architectures").glob("*/kernel.c")
    assert not any(one.undecayed for one in devices.stacking_learners())
    assert {path.parent.name for path in kernels} == {*COMPILED}


class HashedDropout(nn.Module):
    """Stands in for every nn.Dropout of a reference network; sites count up call by call."""

    def __init__(self, rate, sites_a_token):
        super().__init__()
        self.rate, self.sites_a_token = rate, sites_a_token
        self.key, self.site, self.time = None, 0, 0

    def forward(self, x):
        if self.site == self.sites_a_token:
            self.site, self.time = 0, self.time + 1
        strings, time = torch.arange(len(x)), self.time + torch.arange(x.shape[-2])
        keys = masks.token_keys(self.key, strings[:, None], time)
        heads = x.unbind(1) if x.dim() == 4 else [x]
        dropped = [masks.dropout(h, keys, self.site + i, self.rate) for i, h in enumerate(heads)]
        self.site += len(heads)
        return torch.stack(dropped, 1) if x.dim() == 4 else dropped[0]


class SharedMaskReference(ReferenceStepper):
    def __init__(self, training, network):
        super().__init__(training, network.double())
        chosen = training.learner
        stepwise = chosen.layers - 1 if chosen.kind == "stack_rnn" else None
        self.dropout = HashedDropout(getattr(chosen, "dropout", 0), stepwise)
        for module in list(network.modules()):
            if hasattr(module, "dropout") and isinstance(module.dropout, nn.Dropout):
                module.dropout = self.dropout

    def loss(self, batch, key):
        self.dropout.key = torch.tensor([key], dtype=torch.int32)
        self.dropout.site = self.dropout.time = 0
        return super().loss(batch, key)


def random_strings(seed, symbols, lengths, cut_at=40):
    generator = np.random.default_rng(seed)
    lengths = np.minimum(lengths, cut_at)
    offsets = np.concatenate([[0], np.cumsum(lengths)])
    drawn = generator.integers(symbols, size=offsets[-1])
    return Strings(tuple(map(str, range(symbols))), drawn, offsets, lengths == cut_at)


def stirred(training):
    """Away from the first weights, whose zero biases and unit gains would hide mistakes."""
    network, generator = training.start(), torch.Generator().manual_seed(0)
    for name, parameter in network.named_parameters():
        # A product of matrices that does not forget magnifies rounding, autograd's as well.
        size = 0.3 / len(parameter) ** 0.5 if name == "transitions" else 0.1
        parameter.data += size * torch.randn(parameter.shape, generator=generator)
    return network


def stepper_for(backend, training, network):
    if backend == "torch":
        return UnpaddedStepper(training, network)
    return CompiledStepper(training, network, LIBRARIES[backend.removeprefix("kernels-")])


def first_gradient(backend, training):
    network, stretch = stirred(training), next(iter(Schedule([training])))
    _, batch, _, key = next(stretch.of(0))
    if backend == "stacked":
        stack = ModelStack([training], [network], "cpu")
        losses, gradient = stack.gradients(
            next(stack.planned(stretch)), torch.tensor([key], dtype=torch.int32)
        )
        return losses.item(), [part.flatten() for part in stack.named(gradient).values()]
    if backend in KERNELS:
        stepper = stepper_for(backend, training, network)
        loss, named = stepper.call.run(batch, key), stepper.call.named(stepper.call.gradient)
        assert np.count_nonzero(stepper.call.gradient) == sum(map(np.count_nonzero, named.values()))
        return loss, [torch.from_numpy(part).flatten() for part in named.values()]
    stepper = (UnpaddedStepper if backend == "torch" else SharedMaskReference)(training, network)
    loss = stepper.loss(training.strings.take(batch), key)
    gradients = torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)
    return loss.item(), [gradient.flatten() for gradient in gradients]


# By test and case. The reference is the slow part, and every backend has the same one.
REFERENCES = {}


def check_gradients(backend, training, case=None):
    if case is None or case not in REFERENCES:
        REFERENCES[case] = first_gradient("reference", training)
    expected_loss, expected = REFERENCES[case]
    loss, gradients = first_gradient(backend, training)
    assert loss == pytest.approx(expected_loss, rel=1e-5)
    # Terms of about one may nearly cancel, and leave a few of float32's last bits.
    rounding = 2 * torch.finfo(torch.float32).eps * (1 + torch.cat(expected).norm())
    for gradient, wanted in zip(gradients, expected, strict=True):
        assert (gradient - wanted).norm() <= 1e-5 * wanted.norm() + rounding


@cases(BACKENDS)
@settings(max_examples=8)
@given(
    lengths=st.lists(st.sampled_from([0, 0, 1, 2, 5, 11, 12, 17, 33, 40]), min_size=1, max_size=20),
    symbols=st.sampled_from([1, 2, 7, 15, 16, 37, 70]),
    hidden_size=st.sampled_from([1, 3, 16, 21]),
    dropout=st.sampled_from([0, 0.1, 0.5]),
)
@pytest.mark.slow
def test_gradients_match_autograd(backend, kind, sizes, lengths, symbols, hidden_size, dropout):
    chosen = with_dropout(kind, dropout, hidden_size=hidden_size, **sizes)
    check_gradients(backend, Training(chosen, random_strings(0, symbols, lengths), 1))


@cases(BACKENDS, varied=False)
def test_gradients_match_at_the_papers_size(backend, kind, sizes):
    strings = random_strings(1, 32, [128, 127, 0, 90, 64, 3, 128, 31], cut_at=128)
    check_gradients(backend, Training(learner(kind, hidden_size=8), strings, 2), f"paper {kind}")


@cases(KERNELS)
@pytest.mark.slow
def test_gradients_match_when_a_batch_is_taken_in_groups(backend, kind, sizes):
    lengths = [300, 9] * 2 if isinstance(learner(kind), Residual) else [1100] * 2
    strings = random_strings(2, 3, lengths, cut_at=2000)
    check_gradients(backend, Training(learner(kind, **sizes), strings, 3), f"groups {kind} {sizes}")


@pytest.mark.parametrize("backend", ["torch", "stacked"])
def test_gradients_match_when_windowed_queries_are_taken_a_few_at_a_time(backend, monkeypatch):
    monkeypatch.setattr(f"{StackedTransformer.__module__}._QUERIES_AT_ONCE", 7)
    chosen = learner("transformer", **SMALL["transformer"], positions="alibi", window=5)
    check_gradients(backend, Training(chosen, random_strings(0, 3, [30, 4, 11, 17]), 1))


def short_training(kind, seed=0, symbols=5, count=27, **changes):
    """Epochs end in a short batch. Epsilon is large: Adam magnifies rounding in zero gradients."""
    values = {"batch_size": 8, "epochs": 2, "dropout": 0.1, "epsilon": 1e-4, "weight_decay": 0.1}
    lengths = np.random.default_rng(seed).geometric(0.1, count) - 1
    chosen = with_dropout(kind, **{**COMPILED[kind], **values, "hidden_size": 5, **changes})
    return Training(chosen, random_strings(seed, symbols, lengths, cut_at=20 + seed), seed)


def assert_trained_like_the_reference(training, network, losses, case):
    if case not in REFERENCES:
        reference = training.start()
        [expected] = run_steps([training], SharedMaskReference(training, reference))
        REFERENCES[case] = reference, expected
    reference, expected = REFERENCES[case]
    np.testing.assert_allclose(losses, expected.losses, rtol=1e-5)
    for ours, theirs in zip(network.parameters(), reference.parameters(), strict=True):
        torch.testing.assert_close(ours.double(), theirs, rtol=1e-4, atol=5e-6)


@cases([*KERNELS, "torch"], varied=False)
@pytest.mark.parametrize("recipe", [{}, {"clip": 0.05, "warmup": 3, "schedule": "cosine"}])
def test_optimiser_steps_stay_together(backend, kind, sizes, recipe):
    training = short_training(kind, **sizes, **recipe)
    network = training.start()
    [course] = run_steps([training], stepper_for(backend, training, network))
    assert_trained_like_the_reference(training, network, course.losses, f"steps {kind} {recipe}")


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", SMALL)
@pytest.mark.parametrize("passes", [1, 2, 3])
@pytest.mark.slow
def test_stacked_models_ignore_their_neighbours(kind, device, passes, caplog, monkeypatch):
    monkeypatch.setattr("fslm.learners.neural.backends.stacked.passes_of", lambda *_: passes)
    trainings = [
        short_training(kind, 0),
        short_training(kind, 1, symbols=2, hidden_size=2, count=11, learning_rate=0.003),
        short_training(kind, 4, count=9, clip=0.05, warmup=2, schedule="cosine"),
        short_training(kind, 2, learning_rate=1e30),
        short_training(kind, 3, symbols=9, hidden_size=7, count=40, epochs=1, beta1=0.5),
    ]
    assert len(plan_stacks(trainings, 1e9)) == 1
    outcomes = dict(train_stacked(trainings, device))
    assert isinstance(outcomes.pop(3), DivergedError)
    for index, model in outcomes.items():
        case = f"neighbours {kind} {index}"
        assert_trained_like_the_reference(trainings[index], model.network, model.loss_curve, case)
    assert "going on without" not in caplog.text


def test_stacks_fit_the_memory_and_share_an_architecture():
    trainings = [short_training(kind, seed) for kind in ("lstm", "ssm") for seed in range(6)]
    stacks = plan_stacks(trainings, 1e7)
    assert sorted(index for stack in stacks for index in stack) == list(range(12))
    assert all(len({trainings[index].learner.kind for index in stack}) == 1 for stack in stacks)
    assert len(plan_stacks(trainings, 1e9)) == 2 < len(stacks) < len(plan_stacks(trainings, 1))


def test_masks_drop_the_stated_share_independently():
    steps = torch.from_numpy(masks.step_keys(7, np.arange(16)))
    keys = masks.token_keys(steps[:, None, None], torch.arange(32)[:, None], torch.arange(32))
    drawn = torch.stack([masks.dropout(torch.ones(16, 32, 32, 64), keys, s, 0.1) for s in range(4)])
    centred = (drawn == 0).double() - 0.1
    assert abs(centred.mean()) < 4 * 0.3 / 2048
    assert drawn.max() == pytest.approx(1 / 0.9)
    for axis in range(5):
        assert abs((centred * centred.roll(1, axis)).mean()) / 0.09 < 4 / 2048


@pytest.mark.parametrize("backend", KERNELS)
def test_bad_arguments_never_reach_c(backend):
    training = short_training("lstm")
    with pytest.raises(FslmError, match="shapes do not match"):
        stepper_for(backend, training, short_training("lstm", symbols=4).start())
    stepper = stepper_for(backend, training, training.start())
    for batch in ([27], [-1], [], [[0]]):
        with pytest.raises(FslmError, match="batch"):
            stepper.call.run(np.array(batch), 1)
    training.strings.targets.base[3] = 6
    with pytest.raises(FslmError, match="outside the network's vocabulary"):
        stepper_for(backend, training, training.start())


@pytest.mark.parametrize("backend", ["auto", "torch", "stacked", "reference"])
@pytest.mark.parametrize("rate", [50, 1e30])
def test_divergence_is_an_error(backend, rate):
    with pytest.raises(DivergedError, match="lower learning_rate"):
        train(short_training("transformer", learning_rate=rate), backend, "cpu")


def test_a_blow_up_in_the_last_step_is_divergence_too():
    with pytest.raises(DivergedError):
        train(short_training("lstm", learning_rate=3, batch_size=64, epochs=1, epsilon=1e-8))


@pytest.mark.parametrize("fault", [torch.OutOfMemoryError, KeyError])
def test_a_stack_that_fails_is_halved_until_one_model_fails_alone(monkeypatch, fault):
    trainings, run = [short_training("lstm", seed) for seed in range(4)], ModelStack.take

    def small_device(stack, *given):
        if len(stack.trainings) > 2 or any(training.seed == 1 for training in stack.trainings):
            raise fault
        return run(stack, *given)

    monkeypatch.setattr(ModelStack, "take", small_device)
    outcomes = dict(train_stacked(trainings, "cpu"))
    assert [isinstance(outcomes[index], Exception) for index in range(4)] == [0, 1, 0, 0]


def test_the_backend_falls_back_and_says_why(monkeypatch):
    odd = learner("ssm", width=20)
    if library.runnable():
        assert choose_backend(learner("lstm"), "auto", "cpu")[0] == "compiled"
        assert choose_backend(odd, "auto", "cpu")[1].endswith("width to be a multiple of 16")
    assert choose_backend(odd, "auto", "cuda")[0] == "stacked"
    monkeypatch.setattr(library, "runnable", tuple)
    assert choose_backend(learner("lstm"), "auto", "cpu") == ("torch", "the kernels are not built")
    with pytest.raises(FslmError, match=r"execution\.backend is compiled, but"):
        choose_backend(odd, "compiled", "cpu")


@cases(KERNELS)
@settings(max_examples=5)
@given(lengths=st.lists(st.sampled_from([0, 1, 5, 17, 33, 40]), min_size=1, max_size=60))
def test_the_kernels_score_as_the_plain_network_does(backend, kind, sizes, lengths):
    training = Training(with_dropout(kind, 0.5, **sizes), random_strings(0, 17, lengths), 1)
    network = stirred(training).eval()
    weights = {name: value.numpy() for name, value in network.state_dict().items()}
    built = LIBRARIES[backend.removeprefix("kernels-")]
    table = calls.log_probs(training.learner, weights, training.strings, built)
    expected = networks.log_probs(network, training.strings)
    np.testing.assert_allclose(table, expected, atol=2e-5, rtol=1e-5)


class Interrupter(SnapshotStore):
    """Stops the training after every few steps, and holds its state for the next try."""

    states, steps = (), 0

    def resume(self):
        return dict(enumerate(self.states))

    def due(self):
        self.steps += 1
        return self.steps > 2

    def save(self, states):
        self.states, self.steps = copy.deepcopy(states), 0
        raise KeyboardInterrupt


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("backend", ["compiled", "torch", "stacked", "reference"])
@pytest.mark.parametrize("kind", SMALL)
@pytest.mark.slow
def test_a_training_that_is_stopped_and_resumed_gives_the_same_bytes(kind, backend, device):
    if backend == "compiled" and (device == "cuda" or not library.runnable()):
        pytest.skip("the kernels need a CPU, and a compiler")
    trainings = [
        short_training(kind, 0, patience=4, schedule="plateau", check_every=16),
        short_training(kind, 1, count=11),
        short_training(kind, 2),
    ]

    def trained(keeper):
        if backend != "stacked":
            return [checkpoint.encode(dispatch.train_alone(trainings[0], backend, device, keeper))]
        outcomes = train_stacked(trainings, device, lambda _: contextlib.nullcontext(keeper))
        return [checkpoint.encode(model) for _, model in outcomes]

    keeper, resumed, stops = Interrupter(), None, 0
    while resumed is None:
        try:
            resumed = trained(keeper)
        except KeyboardInterrupt:
            stops += 1
    assert stops >= 2
    assert resumed == trained(SnapshotStore())


def test_a_module_that_counts_its_own_steps_gets_no_snapshot():
    training = short_training("lstm")
    network = training.start()
    network.calls = 0
    stepper = ReferenceStepper(training, network)
    assert stepper.state(0)
    network.calls += 1
    assert stepper.state(0) is None


@pytest.fixture(scope="module")
def mixed_samples():
    """Samples of the paper's automata, whose strings differ widely in length."""
    cells = [(q, a, r) for q in (2, 8, 32) for a in (8, 16) for r in (1, 2)]
    automata = [fslm.random_dpfsa(*cell, replicate=n) for cell in cells for n in range(20)]
    return [automaton.sample(128, 0, 128) for automaton in automata]


def planned_passes(chosen, samples, memory=3e10):
    trainings = [Training(chosen, sample, 0) for sample in samples]
    lengths = batch_lengths(trainings, next(iter(Schedule(trainings))))
    return lengths, plan_passes(lengths, passes_of(trainings, memory))


@pytest.mark.parametrize(("kind", "width"), [("transformer", 64), ("lstm", 1_024)])
def test_a_stack_whose_time_is_arithmetic_is_mostly_real_tokens(mixed_samples, kind, width):
    lengths, planned = planned_passes(learner(kind, width=width), mixed_samples)
    assert lengths.sum() / plan_passes(lengths, 1).places.sum() < 0.3
    assert lengths.sum() / planned.places.sum() > 0.7


@pytest.mark.parametrize("kind", ["lstm", "gru"])
def test_small_recurrent_networks_take_padding_to_save_launches(mixed_samples, kind):
    lengths, planned = planned_passes(learner(kind), mixed_samples)
    lean = plan_passes(lengths, 8)
    assert lean.places.sum() < planned.places.sum()
    assert count_launches(learner(kind), planned) < count_launches(learner(kind), lean) / 2


def test_memory_splits_a_stack_whatever_the_launches_cost(mixed_samples):
    _, planned = planned_passes(learner("lstm"), mixed_samples, memory=1e9)
    assert 4 * planned.places.max() * learner("lstm").stacked().floats_per_place(128) < 1e9 / 2
    _, planned = planned_passes(learner("lstm"), mixed_samples[:5], memory=1)
    assert planned.members.shape[1:] == (5, 1)


def test_the_largest_graph_is_recorded_first(monkeypatch):
    shapes = []

    class Recorder:
        def __init__(self, enabled):
            self.enabled = True

        def run(self, shape, function, *inputs):
            shapes.append(math.prod(shape))
            return function(*inputs)

    monkeypatch.setattr("fslm.learners.neural.backends.stacked.Replayer", Recorder)
    list(train_stacked([short_training("lstm", seed, count=60) for seed in range(3)], "cpu"))
    assert shapes[0] == max(shapes) > shapes[1]


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++")
def test_the_fused_mask_is_the_plain_one(tmp_path):
    source = (
        f'{masks.KEPT_SOURCE}\nextern "C" int one(int k, int u, int t) {{ return kept(k, u, t); }}'
    )
    command = ["g++", "-x", "c++", "-shared", "-fPIC", "-", "-o", tmp_path / "kept.so"]
    subprocess.run(command, input=source, text=True, check=True)
    one, keys = ctypes.CDLL(tmp_path / "kept.so").one, masks.step_keys(1, np.arange(500))
    plain = masks._kept(torch.tensor(keys), torch.arange(500).int(), 2**23)
    assert [one(key, unit, 2**23) for unit, key in enumerate(keys.tolist())] == plain.tolist()


@pytest.fixture
def faulty_gpu(monkeypatch):
    """The device "cpu:0" stands for the GPU, with whatever fault is given."""
    steps = devices._few_steps

    def install(fault):
        def few_steps(training, device):
            return steps(training, "cpu") if device == "cpu" else fault(steps(training, "cpu:0"))

        monkeypatch.setattr(devices, "_few_steps", few_steps)
        monkeypatch.setattr(devices, "why_no_gpu", lambda: None)
        monkeypatch.setattr(devices, "gpu_fault", devices.gpu_fault.__wrapped__)
        monkeypatch.setattr(Training, "faster_on_gpu", True)

    return install


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda values: 1.01 * values, "steps differ"),
        (lambda values: values * np.nan, "steps differ"),
        (lambda _: {}["no kernel image"], "no kernel image"),
    ],
)
def test_a_gpu_that_fails_its_check_is_not_used(faulty_gpu, fault, cause, caplog):
    faulty_gpu(fault)
    assert train(short_training("lstm")).facts["device"] == "cpu"
    assert cause in caplog.text
    with pytest.raises(FslmError, match=f"device is cuda, but .*{cause}"):
        learner("lstm").fit([["a"]], device="cuda")


def test_a_gpu_that_agrees_is_used_where_it_would_be_faster(faulty_gpu):
    strings = random_strings(0, 8, np.random.default_rng(0).geometric(0.05, 18_000), 128)
    sizes = [("lstm", 64), ("lstm", 1_024), ("transformer", 64)]
    assert [Training(learner(k, width=w), strings, 0).faster_on_gpu for k, w in sizes] == [0, 1, 1]
    faulty_gpu(lambda values: values)
    assert dispatch.choose_device("auto", "auto") == ("cuda", None)
    assert dispatch.choose_device("auto", "auto", worthwhile=False) == ("cpu", None)


@NEEDS_GPU
def test_this_gpu_passes_its_check():
    assert devices.gpu_fault() is None
