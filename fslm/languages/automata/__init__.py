"""The mathematics of probabilistic automata."""
