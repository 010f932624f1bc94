# Ganin et al. 2016: Tables 2 and 3, and the semi-supervised signs experiment.
# The paper gives step counts for Office only; the others are ours.
methods:
  - source_only:
      datasets: &all [digits, signs, office31/amazon:webcam, office31/dslr:webcam, office31/webcam:dslr]
  - sa: {datasets: *all}
  - ddc: {datasets: &office [office31/amazon:webcam, office31/dslr:webcam, office31/webcam:dslr]}
  - dan: {datasets: *office}
  - dann: {datasets: *all}
  - target_only: {datasets: [digits, signs]}
  - target_only: {setting: semi, datasets: [signs]}
  - source_only: {setting: semi, datasets: [signs]}
  - dann: {setting: semi, datasets: [signs]}
datasets:
  # The task's own defaults suit a short run with Adam. These are the paper's values.
  - digits/mnist:mnist_m:
      {backbone: dann_mnist, dann.max_lambda: 1, dann.ramp: 1, dann.discriminator_width: 100}
  - digits/syn_numbers:svhn
  - digits/svhn:mnist: {steps: 200000, lr_schedule: constant}  # DANN needs 150 epochs to gain
  - signs: {protocol: dann, target_labels: 430}
  - office31:
      backbone: alexnet
      image_size: 227
      bottleneck: 256
      bottleneck_norm: false
      backbone_lr_ratio: 0.1
      lr_schedule: inverse_step
      dann.ramp: 0.2
      dann.domain_weight: 0.1
      ddc.distance_weight: 0.25  # the DDC paper's, for this network
      dan.layers: dense
set:
  steps: 50000
  batch_size: 64
  optimizer: sgd
  lr: 0.01
  lr_schedule: inverse
  weight_decay: 0
seeds: 3
selection: last
