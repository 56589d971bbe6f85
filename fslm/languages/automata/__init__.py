"""The mathematics of automata and their strings."""
