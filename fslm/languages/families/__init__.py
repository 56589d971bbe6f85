"""Families of automata: a settings model, and a generator for each recipe that it lists."""
