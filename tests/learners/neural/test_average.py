"""`average`: the running average of the weights is what is validated and kept, on every backend."""

import contextlib
import copy
from dataclasses import replace

import numpy as np
import pytest
import torch

from fslm.formats import checkpoint
from fslm.learners.neural import dispatch
from fslm.learners.neural.loop import SnapshotStore
from fslm.learners.neural.networks import pad_inputs
from fslm.learners.neural.schedule import Schedule
from tests.learners.neural.test_course import PATHS, Ending, overfitting, trained, validation_loss

DECAY = 0.8
PATHS = [(kind, backend) for kind, backend in PATHS if kind in ("lstm", "module")]


def averaged_by_a_plain_loop(training):
    """Keep the weights after every step, and weigh them by the average's definition."""
    network = training.start()
    optimiser = torch.optim.Adam(network.parameters(), lr=training.learner.learning_rate)
    history = []
    for step in (step for step_range in Schedule([training]) for step in step_range.of(0)):
        batch = training.strings.take(step.batch)
        inputs, real = pad_inputs(batch)
        optimiser.zero_grad()
        targets = torch.tensor(batch.targets).long()
        torch.nn.functional.cross_entropy(network(inputs)[real], targets).backward()
        optimiser.step()
        history.append(copy.deepcopy(network.state_dict()))
    factors = training.learner.average ** np.arange(len(history))[::-1]
    return {
        name: np.average([weights[name].numpy() for weights in history], axis=0, weights=factors)
        for name in history[0]
    }


@pytest.mark.parametrize(("kind", "backend"), PATHS)
def test_the_kept_and_validated_weights_are_a_plain_loops_average(kind, backend):
    training = overfitting(kind, epochs=3, average=DECAY)
    model = trained(replace(training, watch=validation_loss), backend)
    for name, expected in averaged_by_a_plain_loop(training).items():
        np.testing.assert_allclose(model.weights()[name], expected, atol=2e-4)
    assert model.facts["backend"] == backend
    for measured in ("validation_loss", "kl"):
        assert model.checks[-1][measured] == pytest.approx(validation_loss(model), rel=1e-5)

    # The steps themselves go on from the latest weights, as if nothing were averaged.
    latest = trained(overfitting(kind, epochs=3), backend)
    np.testing.assert_array_equal(model.loss_curve, latest.loss_curve)
    assert validation_loss(latest) != pytest.approx(validation_loss(model), rel=1e-3)


@pytest.mark.parametrize(("kind", "backend"), PATHS)
def test_more_epochs_continue_an_average_to_the_same_bytes(kind, backend):
    settings = {"average": DECAY, "patience": 50, "check_every": 48}
    snapshots = Ending()
    trained(overfitting(kind, epochs=4, **settings), backend, snapshots)
    first = snapshots.asked
    longer = overfitting(kind, epochs=5, **settings)
    continued = trained(longer, backend, snapshots)
    assert snapshots.asked - first < first / 2
    assert checkpoint.encode(continued) == checkpoint.encode(trained(longer, backend))


class LastSnapshot(SnapshotStore):
    """It keeps the snapshot that is taken after the ninth step."""

    def __init__(self):
        self.states = {}

    def resume(self):
        return self.states

    def due(self):
        return not self.states

    def save(self, states):
        if max(len(state["losses"]) for state in states) == 9:
            self.states = copy.deepcopy(dict(enumerate(states)))


def test_each_model_of_a_stack_has_its_own_average_even_after_resuming():
    # The first two have ended by the time of the snapshot.
    trainings = [
        overfitting("lstm", 0, epochs=2, average=0.5),
        overfitting("lstm", 1, epochs=3),
        overfitting("lstm", 2, epochs=6, average=0.95),
    ]
    snapshots = LastSnapshot()

    def train_together():
        return dict(
            dispatch.train_stacked(trainings, "cpu", lambda _: contextlib.nullcontext(snapshots))
        )

    whole = train_together()
    assert len(snapshots.states) == 3
    resumed = train_together()
    for number, training in enumerate(trainings):
        assert checkpoint.encode(resumed[number]) == checkpoint.encode(whole[number])
        for name, expected in averaged_by_a_plain_loop(training).items():
            np.testing.assert_allclose(whole[number].weights()[name], expected, atol=2e-4)
