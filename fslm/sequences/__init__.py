"""Spectral learning of linear second-order RNNs from sequences of vectors."""
