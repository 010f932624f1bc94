# The Office-31 and Office-Home tables of TLlib (thuml/Transfer-Learning-Library), with its recipe
# for each method. docs/methods/papers.md lists the differences from TLlib.
# TLlib prints each run's best epoch on the target's labels: here that is `--selection oracle`.
methods: [source_only, dann, jan, cdan, mcd, afn, mdd, mcc, fixmatch]
datasets:
  - office31:
      dann.ramp: 0.5  # TLlib's λ takes 10,000 steps to rise, whatever the length of the run
      cdan.ramp: 0.5
      mdd.ramp: 0.5
      mcd.discrepancy_weight: 10
      mcc.steps: 10000
  - office_home/art:clipart: &home
      protocol: whole
      dann.steps: 30000
      dann.ramp: 0.3333
      cdan.steps: 30000
      cdan.ramp: 0.3333
      mdd.steps: 30000
      mdd.ramp: 0.3333
      mdd.bottleneck: 2048
      mdd.head_width: 2048
      mcd.discrepancy_weight: 30
      afn.entropy_weight: 0
      mcc.steps: 30000
      mcc.bottleneck: 2048
      fixmatch.lr: 0.003
      fixmatch.bottleneck: 1024
  - office_home/art:product: *home
  - office_home/art:real_world: *home
  - office_home/clipart:art: *home
  - office_home/clipart:product: *home
  - office_home/clipart:real_world: *home
  - office_home/product:art: *home
  - office_home/product:clipart: *home
  - office_home/product:real_world: *home
  - office_home/real_world:art: *home
  - office_home/real_world:clipart: *home
  - office_home/real_world:product: *home
set:
  augment: tllib
  optimizer: nesterov
  lr: 0.001
  backbone_lr_ratio: 0.1
  lr_schedule: inverse_step
  weight_decay: 0.001
  bottleneck: 256
  steps: 20000
  eval_every: 1000
  ramp: 0
  discriminator_width: 1024
  discriminator_depth: 2
  discriminator_norm: true

  source_only.lr_schedule: inverse_step_3e-4
  source_only.weight_decay: 5e-4
  source_only.bottleneck: 0
  source_only.steps: 2500
  source_only.eval_every: 500

  dann.lr: 0.01
  dann.discriminator_dropout: 0

  jan.lr: 0.003
  jan.lr_schedule: inverse_step_3e-4
  jan.weight_decay: 5e-4
  jan.dropout: 0.5
  jan.steps: 10000
  jan.eval_every: 500

  cdan.lr: 0.01
  cdan.conditioning: outer

  mcd.optimizer: sgd
  mcd.lr_schedule: constant
  mcd.weight_decay: 5e-4
  mcd.bottleneck: 0
  mcd.head_width: 1024
  mcd.steps: 10000
  mcd.eval_every: 500

  afn.augment: crop_flip
  afn.passes: separate
  afn.optimizer: sgd
  afn.lr_schedule: constant
  afn.weight_decay: 5e-4
  afn.bottleneck: 1000
  afn.dropout: 0.5
  afn.steps: 10000
  afn.eval_every: 500

  mdd.lr: 0.004
  mdd.lr_schedule: inverse_step_2e-4
  mdd.weight_decay: 5e-4
  mdd.bottleneck: 1024
  mdd.dropout: 0.5
  mdd.head_width: 1024

  mcc.lr: 0.005
  mcc.bottleneck: 1024
  mcc.batch_size: 36

  fixmatch.lr_schedule: inverse_step_4e-4
  fixmatch.passes: separate
  fixmatch.warm_up: 0
seeds: 3
selection: last
