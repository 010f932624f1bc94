# The generalization methods that need images, on one PACS task, for one core. Nothing was tuned.
methods:
  - source_only
  - miro
  - miro: {weight_average: swad, swad_intervals: 5}  # each interval costs a validation pass
  - mixstyle
  - lp_ft
datasets: [pacs/rest:cartoon]
set:
  backbone: timm:mobilenetv3_small_100.lamb_in1k
  frozen_stages: 3
  image_size: 96
  steps: 100
  eval_every: 100
  batch_size: 8
  optimizer: adam
  lr: 0.001
  backbone_lr_ratio: 0.3
seeds: 1
resources: {cpus: 1}
