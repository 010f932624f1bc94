# Bousmalis et al. 2016: Tables 1 to 3. The paper gives no step counts; 100,000 is ours.
# It chose every method's settings with a few target labels, as this search and `target_val` do.
methods:
  - source_only
  - coral_linear: {datasets: [digits, signs]}
  - dan: {kernels: dsn}  # the paper's MMD row
  - dann
  - dsn: {similarity: mmd}
  - dsn
  - dsn: {beta: 0, datasets: [digits, signs]}
  - dsn: {reconstruction: mse, datasets: [digits, signs]}
  - target_only
datasets:
  - digits/mnist:mnist_m: {backbone: dann_mnist, dsn.private_width: 32, dsn.decoder_width: 16}
  - digits/syn_numbers:svhn
  - digits/svhn:mnist
  - signs: {protocol: dsn}
  - linemod: {bottleneck: 0, augment: none, pose_loss: log}  # the paper's; see docs/methods/papers.md
set:
  steps: 100000
  eval_every: 2500
  batch_size: 32
  optimizer: sgd
  lr: 0.01
  lr_schedule: staircase
  weight_decay: 1e-6
  dropout: 0
  dsn.alpha: 0.64
  dsn.gamma: 0.25
  dsn.warm_up: 0.1
  dsn.discriminator_input: features
  dsn.discriminator_width: 100
  dan.warm_up: 0.1
  dan.ramp: 0
  dan.distance_weight: 0.25
  dann.ramp: 0.2  # for the paper's start at step 10,000
  dann.domain_weight: 0.25
  dann.max_lambda: 1
  dann.discriminator_dropout: 0
  dann.discriminator_input: features
  dann.discriminator_width: 100
  dann.discriminator_depth: 1
search:
  samples: 10  # ours: the paper gives no count
  by_seed: true
  space:  # the supplement's ranges. DSN's own range for β is also the supplement's.
    lr: {uniform: [0.01, 0.015]}  # for every row, so that they match; the paper fixes DSN's at 0.01
    dsn.alpha: {uniform: [0.64, 9.6]}  # its 0.01 to 0.15 on our scale; on GTSRB it stops at 0.015
    dsn.gamma: {uniform: [0.25, 0.3]}
    dann.domain_weight: {uniform: [0.15, 0.25]}
    dan.distance_weight: {uniform: [0.1, 0.3]}
seeds: 3
selection: target_val
