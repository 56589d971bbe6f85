"""The spectral learner: a weighted automaton from the Hankel matrix of the training strings."""
