# The paper's grid and hyperparameters with fewer replicates, under both splits, beside the
# spectral learner and three yardsticks. It takes hours: start with one replicate.
name: replication
automata:
  - family: random_dpfsa
    states: [2, 4, 8, 16, 32]
    symbols: [2, 4, 8, 16, 32]
    ranks: all
    replicates: 4
data: {strings: 20000, test_strings: 2000, max_length: 128, split: [disjoint, independent]}
hidden_sizes: [2, 4, 8, 16, 32, 64]
learners:
  lstm: {kind: lstm}
  transformer: {kind: transformer}
  spectral: {kind: spectral}
  ngram: {kind: ngram}
  oracle: {kind: oracle}
  uniform: {kind: uniform}
