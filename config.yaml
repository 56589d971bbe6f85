name: quick
automata:
  - {family: random_dpfsa, states: [2, 4], symbols: [2, 4], ranks: all, replicates: 1}
data: {strings: 600, test_strings: 100}
