# dac-paper on PACS, shortened for a CPU, with two rows of dac-ablation.
# Tuning: by source validation, with photo as the target, after a run of 200 steps had been scored
# on all four targets, and one of 100 steps on art.
# Frozen batch norm is DomainBed's choice, not DAC's, and it lowers DAC-SC's source validation.
methods:
  - source_only
  - dac_p
  - dac_sc
  - dac_sc: {style_stages: 0, datasets: [pacs/rest:sketch]}
  - dac_sc: {content_stages: 0, datasets: [pacs/rest:sketch]}
datasets: [pacs]
set:
  backbone: resnet18
  weights: timm/resnet18.tv_in1k
  protocol: whole
  frozen_stages: 1
  freeze_bn: true
  steps: 500
  eval_every: 500
  batch_size: 8
  optimizer: adam
  lr: 0.001
  backbone_lr_ratio: 0.07
  lr_warm_up: 0.1
  lr_schedule: cosine
  winograd: true
seeds: 1
resources: {cpus: 1}
