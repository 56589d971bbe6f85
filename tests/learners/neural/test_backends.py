"""Every backend against the reference network's autograd, with dropout masks shared."""

import os
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from fslm import FslmError, Strings
from fslm.core.errors import DivergedError
from fslm.learners.neural import masks
from fslm.learners.neural.backends.compiled import CompiledStepper
from fslm.learners.neural.backends.reference import ReferenceStepper
from fslm.learners.neural.backends.stacked import Stack, plan_stacks
from fslm.learners.neural.backends.unpadded import UnpaddedStepper
from fslm.learners.neural.dispatch import choose_backend, train, train_stacked
from fslm.learners.neural.kernels import library
from fslm.learners.neural.loop import run_steps
from fslm.learners.neural.schedule import Schedule
from fslm.learners.neural.training import Training
from fslm.learners.registry import learner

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
}


class HashedDropout(nn.Module):
    """Stands in for every nn.Dropout of a reference network; sites count up call by call."""

    def __init__(self, rate):
        super().__init__()
        self.rate, self.key, self.site = rate, None, 0

    def forward(self, x):
        strings, time = torch.arange(len(x)), torch.arange(x.shape[-2])
        keys = masks.token_keys(self.key, strings[:, None], time)
        heads = x.unbind(1) if x.dim() == 4 else [x]
        dropped = [masks.dropout(h, keys, self.site + i, self.rate) for i, h in enumerate(heads)]
        self.site += len(heads)
        return torch.stack(dropped, 1) if x.dim() == 4 else dropped[0]


class SharedMaskReference(ReferenceStepper):
    def __init__(self, training, network):
        super().__init__(training, network.double())
        self.dropout = HashedDropout(training.learner.dropout)
        for module in list(network.modules()):
            if hasattr(module, "dropout") and isinstance(module.dropout, nn.Dropout):
                module.dropout = self.dropout

    def loss(self, batch, key):
        self.dropout.key, self.dropout.site = torch.tensor([key], dtype=torch.int32), 0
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
    for parameter in network.parameters():
        parameter.data += 0.1 * torch.randn(parameter.shape, generator=generator)
    return network


def stepper_for(backend, training, network):
    if backend == "torch":
        return UnpaddedStepper(training, network)
    return CompiledStepper(training, network, LIBRARIES[backend.removeprefix("kernels-")])


def first_gradient(backend, training):
    network, stretch = stirred(training), next(iter(Schedule([training])))
    _, batch, _, key = next(stretch.of(0))
    if backend == "stacked":
        stack = Stack([training], [network], "cpu")
        losses, gradient = stack.backward(*next(stack.planned(stretch))[:3])
        return losses.item(), [part.flatten() for part in stack.named(gradient).values()]
    if backend in KERNELS:
        stepper = stepper_for(backend, training, network)
        loss, sizes = stepper.backward(batch, key), [p.numel() for p in network.parameters()]
        return loss, torch.from_numpy(stepper.gradient[: sum(sizes)]).split(sizes)
    stepper = (UnpaddedStepper if backend == "torch" else SharedMaskReference)(training, network)
    loss = stepper.loss(training.strings.take(batch), key)
    return loss.item(), [g.flatten() for g in torch.autograd.grad(loss, network.parameters())]


def check_gradients(backend, training):
    expected_loss, expected = first_gradient("reference", training)
    loss, gradients = first_gradient(backend, training)
    assert loss == pytest.approx(expected_loss, rel=1e-5)
    for gradient, wanted in zip(gradients, expected, strict=True):
        assert (gradient - wanted).norm() <= 1e-5 * wanted.norm() + 1e-12


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", SMALL)
@settings(max_examples=15)
@given(
    lengths=st.lists(st.sampled_from([0, 0, 1, 2, 5, 11, 12, 17, 33, 40]), min_size=1, max_size=20),
    symbols=st.sampled_from([1, 2, 7, 15, 16, 37, 70]),
    hidden_size=st.sampled_from([1, 3, 16, 21]),
    dropout=st.sampled_from([0, 0.1, 0.5]),
)
def test_gradients_match_autograd(backend, kind, lengths, symbols, hidden_size, dropout):
    chosen = learner(kind, hidden_size=hidden_size, dropout=dropout, **SMALL[kind])
    check_gradients(backend, Training(chosen, random_strings(0, symbols, lengths), 1))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("kind", SMALL)
def test_gradients_match_at_the_papers_size(backend, kind):
    strings = random_strings(1, 32, [128, 127, 0, 90, 64, 3, 128, 31], cut_at=128)
    check_gradients(backend, Training(learner(kind, hidden_size=8), strings, 2))


@pytest.mark.parametrize("backend", KERNELS)
@pytest.mark.parametrize(("kind", "lengths"), [("lstm", [1500] * 4), ("transformer", [300, 9] * 2)])
def test_gradients_match_when_a_batch_is_taken_in_groups(backend, kind, lengths):
    strings = random_strings(2, 3, lengths, cut_at=2000)
    check_gradients(backend, Training(learner(kind, **SMALL[kind]), strings, 3))


def short_training(kind, seed=0, symbols=5, count=27, **changes):
    """Epochs end in a short batch. Epsilon is large: Adam magnifies rounding in zero gradients."""
    values = {"batch_size": 8, "epochs": 2, "dropout": 0.1, "epsilon": 1e-4, "weight_decay": 0.1}
    lengths = np.random.default_rng(seed).geometric(0.1, count) - 1
    chosen = learner(kind, **{**SMALL[kind], **values, "hidden_size": 5, **changes})
    return Training(chosen, random_strings(seed, symbols, lengths, cut_at=20 + seed), seed)


def assert_trained_like_the_reference(training, network, losses):
    reference = training.start()
    [expected] = run_steps([training], SharedMaskReference(training, reference))
    np.testing.assert_allclose(losses, expected, rtol=1e-5)
    for ours, theirs in zip(network.parameters(), reference.parameters(), strict=True):
        torch.testing.assert_close(ours.double(), theirs, rtol=1e-4, atol=5e-6)


@pytest.mark.parametrize("backend", [*KERNELS, "torch"])
@pytest.mark.parametrize("kind", SMALL)
def test_optimiser_steps_stay_together(backend, kind):
    training = short_training(kind)
    network = training.start()
    [losses] = run_steps([training], stepper_for(backend, training, network))
    assert_trained_like_the_reference(training, network, losses)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("kind", SMALL)
def test_stacked_models_ignore_their_neighbours(kind, device, caplog):
    trainings = [
        short_training(kind, 0),
        short_training(kind, 1, symbols=2, hidden_size=2, count=11, learning_rate=0.003),
        short_training(kind, 2, learning_rate=1e30),
        short_training(kind, 3, symbols=9, hidden_size=7, count=40, epochs=1, beta1=0.5),
    ]
    assert len(plan_stacks(trainings, 1e9)) == 1
    outcomes = dict(train_stacked(trainings, device))
    assert isinstance(outcomes.pop(2), DivergedError)
    for index, model in outcomes.items():
        assert_trained_like_the_reference(trainings[index], model.network, model.loss_curve)
    assert "without CUDA graphs" not in caplog.text


def test_stacks_fit_the_memory_and_share_an_architecture():
    trainings = [short_training(kind, seed) for kind in SMALL for seed in range(6)]
    stacks = plan_stacks(trainings, 2e7)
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
            stepper.backward(np.array(batch), 1)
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


def test_a_stack_that_does_not_fit_is_halved_and_a_model_that_never_fits_fails_alone(monkeypatch):
    trainings, run = [short_training("lstm", seed) for seed in range(4)], Stack.take

    def small_device(stack, stretch):
        if len(stack.trainings) > 2 or any(training.seed == 1 for training in stack.trainings):
            raise torch.OutOfMemoryError
        return run(stack, stretch)

    monkeypatch.setattr(Stack, "take", small_device)
    outcomes = dict(train_stacked(trainings, "cpu"))
    assert [isinstance(outcomes[index], FslmError) for index in range(4)] == [0, 1, 0, 0]


def test_the_backend_falls_back_and_says_why(monkeypatch):
    odd = learner("lstm", width=20)
    if library.runnable():
        assert choose_backend(learner("lstm"), "auto", "cpu")[0] == "compiled"
        assert choose_backend(odd, "auto", "cpu")[1].endswith("width to be a multiple of 16")
    assert choose_backend(odd, "auto", "cuda")[0] == "stacked"
    monkeypatch.setattr(library, "runnable", tuple)
    assert choose_backend(learner("lstm"), "auto", "cpu") == ("torch", "the kernels are not built")
    with pytest.raises(FslmError, match=r"execution\.backend is compiled, but"):
        choose_backend(odd, "compiled", "cpu")
