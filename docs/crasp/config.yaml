name: crasp
seed: 0
automata:
- {family: regex, replicates: 1, name: a*|cca|c*c, mean_length: 20.0, pattern: a*|cca|c*c}
- {family: regex, replicates: 1, name: a*acccc*a, mean_length: 20.0, pattern: a*acccc*a}
- {family: regex, replicates: 1, name: bcab*c*, mean_length: 20.0, pattern: bcab*c*}
- {family: regex, replicates: 1, name: b*acb, mean_length: 20.0, pattern: b*acb}
- {family: regex, replicates: 1, name: caa*, mean_length: 20.0, pattern: caa*}
- {family: regex, replicates: 1, name: (a*a*)*bc, mean_length: 20.0, pattern: (a*a*)*bc}
- {family: regex, replicates: 1, name: b|a*, mean_length: 20.0, pattern: b|a*}
- {family: regex, replicates: 1, name: b*a*c*, mean_length: 20.0, pattern: b*a*c*}
- {family: regex, replicates: 1, name: a*|(ba)*a*, mean_length: 20.0, pattern: a*|(ba)*a*}
- {family: regex, replicates: 1, name: (acbb)*b, mean_length: 20.0, pattern: (acbb)*b}
- {family: regex, replicates: 1, name: (bc)*(bca)*, mean_length: 20.0, pattern: (bc)*(bca)*}
- {family: regex, replicates: 1, name: (ac|b*)*cc*b*, mean_length: 20.0, pattern: (ac|b*)*cc*b*}
- {family: regex, replicates: 1, name: (c*b*)*(acbb)*, mean_length: 20.0, pattern: (c*b*)*(acbb)*}
- {family: regex, replicates: 1, name: c*c*cc(abc)*, mean_length: 20.0, pattern: c*c*cc(abc)*}
- {family: regex, replicates: 1, name: b(bc)*, mean_length: 20.0, pattern: b(bc)*}
- {family: regex, replicates: 1, name: (ab|bc)(cb)*b*, mean_length: 20.0, pattern: (ab|bc)(cb)*b*}
- {family: regex, replicates: 1, name: (bba*)*, mean_length: 20.0, pattern: (bba*)*}
- {family: regex, replicates: 1, name: b(c*ba)*, mean_length: 20.0, pattern: b(c*ba)*}
- {family: regex, replicates: 1, name: (a*ba)*|(cc)*, mean_length: 20.0, pattern: (a*ba)*|(cc)*}
- {family: regex, replicates: 1, name: (a|abc)*, mean_length: 20.0, pattern: (a|abc)*}
- {family: regex, replicates: 1, name: ((b|c)b|abb)*, mean_length: 20.0, pattern: ((b|c)b|abb)*}
- {family: regex, replicates: 1, name: (bbb*c)*, mean_length: 20.0, pattern: (bbb*c)*}
- {family: regex, replicates: 1, name: ((ac)*b)*, mean_length: 20.0, pattern: ((ac)*b)*}
- {family: regex, replicates: 1, name: ((bb)*|bccb)*, mean_length: 20.0, pattern: ((bb)*|bccb)*}
data: {lengths: 1-40, avoiding: null, containing: null, objective: state, blanks: true,
  strings: 20500, test_strings: 250, max_length: 128, split: independent, validation_strings: 250,
  validation_lengths: 41-80}
hidden_sizes: [32]
learners:
  gated deltanet:
    kind: gated_deltanet
    epochs: 4
    batch_size: 32
    learning_rate: [0.001, 0.004, 0.016]
    beta1: 0.9
    beta2: 0.999
    epsilon: 1.0e-08
    weight_decay: [0.0, 0.1]
    seed: 0
    patience: null
    schedule: cosine
    warmup: 100
    clip: 1.0
    check_every: 40000
    average: 0.0
    init: null
    pretrain: null
    parameters: null
    layers: [1, 2]
    width: [16, 48]
    dropout: 0.0
    signed: false
    gated: true
    reflections: 1
  mamba2:
    kind: mamba2
    epochs: 4
    batch_size: 32
    learning_rate: [0.001, 0.004, 0.016]
    beta1: 0.9
    beta2: 0.999
    epsilon: 1.0e-08
    weight_decay: [0.0, 0.1]
    seed: 0
    patience: null
    schedule: cosine
    warmup: 100
    clip: 1.0
    check_every: 40000
    average: 0.0
    init: null
    pretrain: null
    parameters: null
    layers: [1, 2]
    width: [16, 48]
    dropout: 0.0
    state_size: 16
    head_size: 16
    expand: 2
  rotary transformer:
    kind: transformer
    epochs: 4
    batch_size: 32
    learning_rate: [0.001, 0.004, 0.016]
    beta1: 0.9
    beta2: 0.999
    epsilon: 1.0e-08
    weight_decay: [0.0, 0.1]
    seed: 0
    patience: null
    schedule: cosine
    warmup: 100
    clip: 1.0
    check_every: 40000
    average: 0.0
    init: null
    pretrain: null
    parameters: null
    layers: [1, 2]
    width: [16, 48]
    dropout: 0.0
    feed_forward: null
    heads: null
    context: 128
    positions: rotary
    window: null
  transformer without positions:
    kind: transformer
    epochs: 4
    batch_size: 32
    learning_rate: [0.001, 0.004, 0.016]
    beta1: 0.9
    beta2: 0.999
    epsilon: 1.0e-08
    weight_decay: [0.0, 0.1]
    seed: 0
    patience: null
    schedule: cosine
    warmup: 100
    clip: 1.0
    check_every: 40000
    average: 0.0
    init: null
    pretrain: null
    parameters: null
    layers: [1, 2]
    width: [16, 48]
    dropout: 0.0
    feed_forward: null
    heads: null
    context: 128
    positions: none
    window: null
select: [layers, learning_rate, weight_decay, width]
select_lengths: 41-80
trials: 12
evaluation:
  strings: 200
  during_training: false
  target_kl: null
  theory: false
  lengths:
  - [1, 40]
  - [41, 80]
  - [81, 160]
  - [161, 512]
  sets: {}
  probe: false
  extract: false
  positions: null
  answer_accuracy: true
  steps: []
