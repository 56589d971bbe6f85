"""Learners: a settings model and a way to fit a language model to strings."""
