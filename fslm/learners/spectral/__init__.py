"""Spectral learning of weighted automata from strings."""
