# The methods of the ADDA paper, under its protocol and on its network. Ours has dropout and `shift`.
# Tuning: ADDA's and DANN's keys saw the labels of a fifth of USPS's training images, some of which
# this protocol scores. DDC's and domain confusion's weights, and most of CoGAN's keys, saw held-out MNIST images.
# CoGAN's steps and its generators' rate saw the 3,108 USPS images that none of these seeds scores.
# CoGAN's row is a second attempt: at twice that rate one seed's generator collapsed, for 88.4 ± 3.5.
methods:
  - source_only
  - adda
  - dann:
      lr_schedule: inverse
      max_lambda: 1
      ramp: 1
      discriminator_input: features
      discriminator_width: 100
  - ddc: {datasets: &to_usps [digits/mnist:usps]}
  - confusion: {datasets: *to_usps}
  - cogan: {lr_schedule: cosine, beta1: 0.5, datasets: *to_usps}
datasets: [digits/mnist:usps, digits/usps:mnist]
set:
  protocol: adda
  backbone: lenet
  bottleneck: 0
  passes: joint
  augment: shift
  lr: 0.001
  lr_schedule: constant
  beta1: 0.9
baselines: false
seeds: 3
selection: last
resources: {cpus: 1}
