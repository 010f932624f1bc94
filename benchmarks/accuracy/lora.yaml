# DINOv2-S with LoRA on Office-31 A→D, shortened for one core, beside its fixed features. Nothing was tuned.
methods:
  - source_only: {lora_rank: 8}
  - source_only: {frozen: true, bottleneck: 0, augment: none}
datasets: [office31/amazon:dslr]
set:
  backbone: timm:vit_small_patch14_dinov2.lvd142m
  image_size: 112
  steps: 100
  eval_every: 100
  batch_size: 16
  optimizer: adamw
  lr: 0.003
  backbone_lr_ratio: 0.1
  lr_schedule: cosine
  lr_warm_up: 0.1
baselines: false
resources: {cpus: 1}
