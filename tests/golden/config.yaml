# The study behind format-1/. See tests/workflow/test_golden.py.
name: golden
results: format-1
automata:
  - {family: random_dpfsa, states: [3], symbols: [2], ranks: [2], replicates: 1}
data: {strings: 150, test_strings: 30, max_length: 12}
hidden_sizes: [1, 3]
learners:
  lstm: {layers: 1, width: 16, embedding_size: 16}
  transformer: {layers: 1, width: 16, heads: 1, feed_forward: 16, context: 12}
  second_order_rnn: {states: 4}
  spectral: {rank: 2, steps: 10}
  ngram:
  oracle:
  uniform:
evaluation: {strings: 50}
