# The later generalization methods, in the protocol of the grid `domainbed`.
# The two grids have the same source-only trials, so a workspace trains those once.
methods:
  - source_only
  - irm
  - vrex
  - groupdro
  - mixup
  - mixstyle
  - sam
  - sagm
  - miro
  - lp_ft
  - sma
  - swad
  - miro: {weight_average: swad}
datasets:  # SWAD's paper measures the loss every 100 steps: on VLCS 50, and on DomainNet 500
  - vlcs:
      swad.swad_intervals: 100
      swad.swad_tolerance: 1.2
      miro.swad_intervals: 100
      miro.swad_tolerance: 1.2
  - pacs
  - office_home
  - terra_incognita
  - domainnet: {steps: 5000, eval_every: 1000, swad.swad_intervals: 10, miro.swad_intervals: 10}
set:
  steps: 5001
  eval_every: 300
  freeze_bn: true
  lr_schedule: constant
search:
  samples: 20
  by_seed: true
  space:  # each method also searches its own keys
    lr: {log_uniform: [1e-5, 3.162e-4]}
    batch_size: {log_uniform: [8, 45]}
seeds: 3
selection: source_val
