# Office-31 A→W, shortened for two cores. The figures are in docs/results.md.
methods:
  - source_only
  - dann: {ramp: 0.3, discriminator_width: 256, discriminator_dropout: 0}
  - adda: {source_stage: 0.75, adapt_bn: true, encoder_lr_ratio: 0.033, discriminator_lr: 0.001}
datasets: [office31/amazon:webcam]
set:
  backbone: resnet18
  weights: timm/resnet18.a1_in1k
  frozen_stages: 2
  backbone_lr_ratio: 1
  image_size: 96
  steps: 600
  batch_size: 16
  optimizer: adamw
  lr: 0.003
  lr_schedule: cosine
  precision: bfloat16
seeds: 3
resources: {cpus: 1}
