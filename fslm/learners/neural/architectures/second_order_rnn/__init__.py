"""A second-order RNN as a language model."""
