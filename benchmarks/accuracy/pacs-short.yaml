# PACS at full size, for about one epoch.
methods: [source_only, dac_sc]
datasets: [pacs]
set:
  backbone: resnet18
  weights: timm/resnet18.tv_in1k
  protocol: whole
  frozen_stages: 1
  steps: 200
  eval_every: 200
  batch_size: 8
  optimizer: adam
  lr: 0.005
  backbone_lr_ratio: 0.02
  lr_schedule: cosine
  winograd: true
seeds: 1
resources: {cpus: 1}
