# yaml-language-server: $schema=../config.schema.json
# Does regularising an LSTM, or using a network that is itself a weighted automaton, close the gap to
# the oracle? The automata, the data and the rule for stopping are those of converged.yaml.
# docs/atlas/random-automata.md has the results.

automata:
  - family: random_dpfsa
    states: [2, 4, 8, 16, 32]
    symbols: [2, 4, 8, 16, 32]
    ranks: all
    replicates: 1

data: {strings: 20000, test_strings: 500, validation_strings: 1500, max_length: 128}
hidden_sizes: 64

learners:
  second-order rnn: &network
    kind: second_order_rnn
    parameters: [11000, 45000]
    learning_rate: 0.008
    weight_decay: 0.02
    average: 0.998
    epochs: 100
    schedule: plateau
    patience: 8
    clip: 1
  regularised lstm: {<<: *network, kind: lstm, dropout: 0.2}
  oracle:

select: [parameters]
