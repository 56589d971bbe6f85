"""Families of languages: a settings model, and a generator for each member that it lists."""
