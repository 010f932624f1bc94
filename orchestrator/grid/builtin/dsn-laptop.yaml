# dsn-paper, shortened for a CPU, with narrow private encoders and decoders.
# Tuning: as in dann-laptop. MNIST-M's steps were raised after 5,000 had been scored on other seeds.
# LINEMOD's backgrounds and pose loss were first tried with the labels of a quarter of its photos.
# There, `convolutions` had been scored on these seeds before DSN ran with its default, the paper's.
methods:
  - source_only
  - dann
  - dsn
  - dsn: &ablation {steps: 5000, datasets: [digits/mnist:mnist_m]}
  - dsn: {<<: *ablation, beta: 0}
  - dsn: {<<: *ablation, reconstruction: mse}
  - dsn: {<<: *ablation, similarity: mmd}
  - dsn: {bottleneck: 0, datasets: [signs]}  # the paper's network, added once the others were scored
  - dsn: {discriminator_input: convolutions, datasets: [linemod]}
  - target_only: {datasets: [linemod]}
datasets:
  - digits/mnist:mnist_m: {steps: 12500}
  - digits/svhn:mnist:
      backbone: dann_mnist_norm
      image_size: 28
      steps: 2000
      lr: 0.002
      dsn.discriminator_input: convolutions
  - signs: {protocol: dsn, bottleneck: 128, passes: separate, steps: 600, lr: 0.001}
  - linemod: {steps: 2000, batch_size: 16}
set:
  batch_size: 32
  lr_schedule: cosine
  beta1: 0.5
  eval_every: 12500
  dann.discriminator_width: 256
  dsn.discriminator_width: 256
  dsn.private_width: 4
  dsn.decoder_width: 4
seeds: [30, 31, 32]
selection: last
resources: {cpus: 1}
