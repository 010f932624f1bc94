# Office-31 A→W on the frozen features of TLlib's ResNet-50. The figures are in docs/results.md.
methods:
  - source_only: &sgd {optimizer: nesterov, lr: 0.01, lr_schedule: inverse, weight_decay: 0.001}
  - adda: *sgd
  - source_only: {<<: *sgd, passes: separate, beta1: 0.5}  # for DANN
  - dann: *sgd
  - source_only
  - adda
  - mcc
  - source_only: {steps: 1000}
  - adda: {steps: 1000, source_stage: 0.3, encoder_lr_ratio: 0.02}
  - source_only: {passes: separate, beta1: 0.5}  # for DANN
  - dann: {max_lambda: 0}  # no domain loss: what batch norm gains by itself
  - dann
datasets: [office31/amazon:webcam]
set:
  frozen: true
  backbone: resnet50
  weights: timm/resnet50.tv_in1k
  centre_crop: 0.875
seeds: 3
selection: last
