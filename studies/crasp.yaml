# yaml-language-server: $schema=../config.schema.json
# Does the logic C-RASP predict which regular languages a network generalises on, to longer strings?
# The languages were drawn at random, eight from each class. docs/plan.md says how, and
# docs/crasp/README.md has the results.

languages:
  # R-trivial
  - {family: regex, pattern: "a*|cca|c*c", name: "a*|cca|c*c"}
  - {family: regex, pattern: "a*acccc*a", name: "a*acccc*a"}
  - {family: regex, pattern: "bcab*c*", name: "bcab*c*"}
  - {family: regex, pattern: "b*acb", name: "b*acb"}
  - {family: regex, pattern: "caa*", name: "caa*"}
  - {family: regex, pattern: "(a*a*)*bc", name: "(a*a*)*bc"}
  - {family: regex, pattern: "b|a*", name: "b|a*"}
  - {family: regex, pattern: "b*a*c*", name: "b*a*c*"}
  # other C-RASP
  - {family: regex, pattern: "a*|(ba)*a*", name: "a*|(ba)*a*"}
  - {family: regex, pattern: "(acbb)*b", name: "(acbb)*b"}
  - {family: regex, pattern: "(bc)*(bca)*", name: "(bc)*(bca)*"}
  - {family: regex, pattern: "(ac|b*)*cc*b*", name: "(ac|b*)*cc*b*"}
  - {family: regex, pattern: "(c*b*)*(acbb)*", name: "(c*b*)*(acbb)*"}
  - {family: regex, pattern: "c*c*cc(abc)*", name: "c*c*cc(abc)*"}
  - {family: regex, pattern: "b(bc)*", name: "b(bc)*"}
  - {family: regex, pattern: "(ab|bc)(cb)*b*", name: "(ab|bc)(cb)*b*"}
  # outside C-RASP
  - {family: regex, pattern: "(bba*)*", name: "(bba*)*"}
  - {family: regex, pattern: "b(c*ba)*", name: "b(c*ba)*"}
  - {family: regex, pattern: "(a*ba)*|(cc)*", name: "(a*ba)*|(cc)*"}
  - {family: regex, pattern: "(a|abc)*", name: "(a|abc)*"}
  - {family: regex, pattern: "((b|c)b|abb)*", name: "((b|c)b|abb)*"}
  - {family: regex, pattern: "(bbb*c)*", name: "(bbb*c)*"}
  - {family: regex, pattern: "((ac)*b)*", name: "((ac)*b)*"}
  - {family: regex, pattern: "((bb)*|bccb)*", name: "((bb)*|bccb)*"}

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
  mamba2: &search
    kind: mamba2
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
  gated deltanet: {<<: *search, kind: gated_deltanet}
  rotary transformer: &transformer {<<: *search, kind: transformer, positions: rotary, heads: null, feed_forward: null}
  transformer without positions: {<<: *transformer, positions: none}

select: [layers, width, learning_rate, weight_decay]
select_lengths: 41-80
trials: 12

evaluation:
  strings: 200
  lengths: [1-40, 41-80, 81-160, 161-512]
