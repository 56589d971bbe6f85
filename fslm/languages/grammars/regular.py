"""An automaton as a right-linear grammar."""

import numpy as np

from fslm.languages.automata.graph import Graph
from fslm.languages.automata.probabilistic import Automaton
from fslm.languages.grammars.grammar import Grammar
from fslm.languages.grammars.rules import Rule, check_size


def grammar_of(automaton: Automaton) -> Grammar:
    graph = Graph.of(automaton).trimmed()
    check_size(graph.states + 1)
    arcs = zip(*(column.tolist() for column in graph.arcs), strict=True)
    rules = [Rule(source + 1, (~symbol, target + 1), w) for source, symbol, target, w in arcs]
    for state in np.flatnonzero(graph.initial).tolist():
        rules.append(Rule(0, (state + 1,), float(graph.initial[state])))
    for state in np.flatnonzero(graph.final).tolist():
        rules.append(Rule(state + 1, (), float(graph.final[state])))
    names = ["S", *(f"Q{state}" for state in range(graph.states))]
    return Grammar(graph.alphabet, names, sorted(rules))
