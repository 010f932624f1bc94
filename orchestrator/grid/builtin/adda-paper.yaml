# Tzeng et al. 2017: digits, NYUD and Office. `steps` covers both of ADDA's stages.
# The authors released settings for svhn:mnist only. Those for NYUD and Office are untested:
# docs/methods/papers.md says where they come from.
methods:
  - source_only:
      datasets: &all [digits, nyud, office31/amazon:webcam, office31/dslr:webcam, office31/webcam:dslr]
  - dann: {datasets: [digits]}
  - confusion: {datasets: [digits]}
  - cogan: {datasets: [digits/mnist:usps, digits/usps:mnist]}  # it did not converge on SVHN
  - adda: {datasets: *all}
  - target_only: {datasets: [nyud]}
datasets:
  - digits/mnist:usps: &samples
      <<: &lenet  # Caffe's, with no dropout, on images that are not augmented
        backbone: lenet
        backbone_dropout: false
        image_size: 28
        bottleneck: 0
        passes: joint
        augment: none
        lr: 1e-3
        lr_schedule: constant
        beta1: 0.9
        weight_decay: 2.5e-5
        dann.lr_schedule: inverse
        adda.encoder_lr_ratio: 0.2
      protocol: adda
      cogan.lr: 2e-4
      cogan.beta1: 0.5
      cogan.weight_decay: 5e-4
  - digits/usps:mnist: *samples
  - digits/svhn:mnist: {<<: *lenet, protocol: transductive, adda.discriminator_input: logits}
  - nyud: {steps: 40000, adda.discriminator_width: 1024, adda.discriminator_lr: 1e-3}
  - office31:
      steps: 2500
      batch_size: 64
      optimizer: adam
      lr: 5e-5
      adda.source_stage: 0.97  # leaves 75 adversarial steps, which are 6 epochs of Webcam
      adda.sharing: partial
      adda.encoder_lr_ratio: 0.2
      adda.discriminator_lr: 1e-3
      adda.discriminator_width: 1024
      adda.discriminator_depth: 3
set:
  steps: 20000
  batch_size: 128
  dann.max_lambda: 1
  dann.ramp: 1
  dann.discriminator_input: features
  dann.discriminator_width: 500
  dann.discriminator_depth: 2
  cogan.steps: 10000
  cogan.batch_size: 64
  cogan.task_weight: 10
  cogan.generator_width: 128
  cogan.generator_lr_ratio: 1
seeds: 5
selection: last
