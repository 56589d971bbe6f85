# yaml-language-server: $schema=../config.schema.json
# In crasp.yaml, Gated DeltaNet passes on a language that needs the parity of each run of b's. Does
# it also pass when a run is long? This check was not planned. It scores that study's own models.

languages:
  - {family: regex, pattern: "((b|c)b|abb)*", name: "((b|c)b|abb)*"}

data:
  objective: state
  blanks: true
  lengths: 1-40
  strings: 20500
  test_strings: 250
  validation_strings: 250
  validation_lengths: 41-80
hidden_sizes: 32

learners:
  gated deltanet:
    kind: gated_deltanet
    layers: [1, 2]
    width: [16, 48]
    learning_rate: [0.001, 0.004, 0.016]
    weight_decay: [0, 0.1]
    epochs: 4
    schedule: cosine
    warmup: 100
    clip: 1
    dropout: 0
    check_every: 40000

select: [layers, width, learning_rate, weight_decay]
select_lengths: 41-80
trials: 12

evaluation:
  strings: 200
  lengths: [41-80]
  sets:
    a long run: {lengths: 81-160, containing: b b b b b b b b b b b b b b b b}
    only short runs: {lengths: 81-160, avoiding: b b b b b b b b b b b b}
