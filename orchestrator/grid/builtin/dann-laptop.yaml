# dann-paper, shortened for a CPU.
# Tuning: MNIST-M has its default recipe, which saw the labels of a fifth of its training images.
# The signs' bottleneck saw GTSRB's official test images, which no row scores. SVHN is not tuned.
methods:
  - source_only
  - dann
  - dann: {bottleneck: 0, steps: 1500, datasets: [signs]}  # the paper's network, exactly
  - target_only: &semi {setting: semi, datasets: [signs]}
  - source_only: *semi
  - dann: *semi
datasets:
  - digits/mnist:mnist_m
  - digits/svhn:mnist:
      {backbone: dann_mnist_norm, image_size: 28, steps: 2000, lr: 0.002, dann.discriminator_width: 256}
  - signs:
      protocol: dann
      target_labels: 430
      bottleneck: 128
      passes: separate
      steps: 600
      lr: 0.001
      dann.discriminator_width: 256
set: {batch_size: 32, lr_schedule: cosine, beta1: 0.5, eval_every: 5000}
seeds: [30, 31, 32]
selection: last
resources: {cpus: 1}
