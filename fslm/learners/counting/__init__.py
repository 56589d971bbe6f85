"""This package holds the baselines: two n-gram models, the oracle and uniform guessing."""
