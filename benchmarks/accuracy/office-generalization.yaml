# The generalization methods that can run on frozen features, on Office-31's two-source tasks.
# Tuning: IRM's λ of 1 for frozen features was chosen by source validation on rest:amazon, but after
# the target's score had been seen. With so small a λ, the penalty has little effect.
methods:
  - source_only
  - sam
  - sagm
  - sma
  - swad
  - irm
  - vrex
  - groupdro
  - mixup
  - irm: {penalty_weight: 100}  # DomainBed's default
datasets: [office31/rest:amazon, office31/rest:dslr, office31/rest:webcam]
set:
  frozen: true
  backbone: timm:vit_small_patch14_dinov2.lvd142m
seeds: 3
resources: {cpus: 1}
