"""Weighted automata and 2-RNNs on vectors: learning, forecasting and their experiments."""
