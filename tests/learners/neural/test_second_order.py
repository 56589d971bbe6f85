import numpy as np
import pytest
import torch

from fslm import FslmError, SecondOrderRNN, WeightedAutomaton
from fslm.learners.neural.architectures.second_order_rnn.settings import SecondOrderRNNLearner
from tests.support import figure_one


def test_a_linear_network_and_its_automaton_agree():
    torch.manual_seed(0)
    network, inputs = SecondOrderRNN(4, 3, 2).double(), torch.randn(5, 6, 3).double()
    automaton = network.to_automaton()
    np.testing.assert_allclose(network(inputs).detach(), automaton(inputs.numpy()))
    assert torch.equal(SecondOrderRNN.from_automaton(automaton)(inputs), network(inputs))


def test_symbols_are_one_hot_vectors():
    network = SecondOrderRNN.from_automaton(WeightedAutomaton.from_automaton(figure_one()))
    symbols = torch.tensor([[0, 1, 0]])
    for inputs in (symbols, torch.eye(2)[symbols]):
        assert network(inputs).item() == pytest.approx(0.6 * 0.1 * 0.9 * 0.3)
    assert network.to_automaton().alphabet == ("a", "b")


def test_an_activation_is_applied_at_every_step():
    network = SecondOrderRNN.from_automaton(WeightedAutomaton([1], [[[2]]], [3]), torch.tanh)
    expected = 3 * np.tanh(2 * np.tanh(2 * 0.5) * -1)
    assert network(torch.tensor([[[0.5], [-1.0]]])).item() == pytest.approx(expected)
    with pytest.raises(FslmError, match="no activation"):
        network.to_automaton()


@pytest.mark.parametrize(
    "settings",
    [
        {"learning_rate": 0.02, "epochs": 15, "batch_size": 250},
        # With no learning, only the start can be good.
        {"init": "spectral", "learning_rate": 1e-9, "epochs": 1},
        {"init": "spectral", "learning_rate": 1e-9, "epochs": 1, "activation": "tanh"},
    ],
)
def test_the_learner_learns_and_is_restored(settings):
    automaton = figure_one()
    learner = SecondOrderRNNLearner(states=6, hidden_size=4, **settings)
    model, test = learner.fit(automaton.sample(2000)), automaton.sample(1000, 1)
    assert abs(np.mean(automaton.log_probs(test) - model.log_probs(test))) < 0.05
    restored = learner.restore(model.alphabet, model.weights())
    np.testing.assert_array_equal(restored.log_probs(test), model.log_probs(test))
