# Office-31's six tasks under the protocol `partial`.
# The advice in docs/methods/open-set.md comes from this grid.
methods:
  - source_only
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
  protocol: partial
  frozen: true
  backbone: timm:vit_small_patch14_dinov2.lvd142m
  eval_every: 400 # only the last step is scored
seeds: 3
selection: last
resources: {cpus: 1}
