# PACS, shortened for two cores. The figures are in docs/results.md.
methods: [source_only, dac_p, dac_sc]
datasets: [pacs]
set:
  protocol: whole
  backbone: resnet18
  weights: timm/resnet18.a1_in1k
  frozen_stages: 2
  backbone_lr_ratio: 1
  image_size: 96
  steps: 300
  eval_every: 100
  batch_size: 12
  optimizer: adamw
  lr: 0.003
  lr_schedule: cosine
seeds: 1
resources: {cpus: 1}
