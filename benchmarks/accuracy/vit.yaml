# A ViT fine-tuned on Office-31 A→D, shortened for one core.
methods: [source_only]
datasets: [office31/amazon:dslr]
set:
  backbone: timm:vit_small_patch14_dinov2.lvd142m
  image_size: 112
  steps: 150
  eval_every: 150
  batch_size: 16
  optimizer: adamw
  lr: 0.003
  backbone_lr_ratio: 0.003
  lr_schedule: cosine
  lr_warm_up: 0.1
  max_gradient_norm: 1
seeds: 1
resources: {cpus: 1}
