# Gulrajani and Lopez-Paz 2021: 3 seeds with 20 draws each, and no method sees the target.
# docs/methods/papers.md lists the differences from DomainBed.
# Its other rules are `domainbed_oracle` and `leave_one_domain_out`.
methods:
  - source_only
  - dann: {setting: dg}
  - coral: {setting: dg}
  - dan: {setting: dg}  # DomainBed's MMD
datasets:
  - vlcs
  - pacs
  - office_home
  - terra_incognita
  - domainnet: {steps: 5000, eval_every: 1000}  # a further step would cost a further evaluation
set:
  steps: 5001
  eval_every: 300
  freeze_bn: true
  lr_schedule: constant
  ramp: 0
  dan.kernels: domainbed
  dann.beta1: 0.5
  dann.beta2: 0.9
  dann.discriminator_steps: 1
  dann.discriminator_width: 256
  dann.discriminator_depth: 2  # hidden layers; DomainBed counts the output too
  dann.discriminator_dropout: 0
search:
  samples: 20
  by_seed: true
  space:  # the methods' own ranges are DomainBed's for weight decay, dropout and each loss's weight
    lr: {log_uniform: [1e-5, 3.162e-4]}
    batch_size: {log_uniform: [8, 45]}  # on DomainNet, DomainBed stops at 32
    dann.beta1: [0, 0.5]
    dann.gradient_penalty: {log_uniform: [0.01, 10]}
    dann.discriminator_steps: {log_uniform: [1, 8]}
    dann.discriminator_width: {log_uniform: [64, 1024]}
    dann.discriminator_depth: [2, 3, 4]
    dann.discriminator_dropout: [0, 0.1, 0.5]
baselines: false  # DANN has its own β's for Adam, and DomainBed has no source-only row with those
seeds: 3
selection: source_val
