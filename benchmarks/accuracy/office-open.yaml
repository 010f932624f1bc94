# Office-31's six tasks under the protocol `open`.
# The advice in docs/methods/open-set.md comes from this grid.
# Tuning: the β₁ of 0.5 on frozen features was chosen for OSBP with the labels of classes 11–20, which
# `open` does not use and `open_tllib` does. At 0.9, HOS swung by up to 20 points between evaluations.
methods:
  - source_only
  - osbp
  - adabn
  - adda
  - afn
  - cdan
  - coral
  - coral_linear
  - dann
  - entropy_min
  - mcc
  - mcd
  - mdd
  - sa
  - aad
  - shot
datasets: [office31]
set:
  protocol: open
  frozen: true
  backbone: timm:vit_small_patch14_dinov2.lvd142m
  eval_every: 400 # only the last step is scored
seeds: 3
selection: last
resources: {cpus: 1}
