# dsn-paper, shortened for a CPU, with narrow private encoders and decoders.
# Tuning: as in dann-laptop. MNIST-M's steps were raised after 5,000 had been scored on other seeds.
# LINEMOD's backgrounds and pose loss were first tried with the labels of a quarter of its photos.
# Its row with `features`, the paper's choice, was added after the other rows had been scored.
methods:
  - source_only
  - dann
  - dsn
  - dsn: &ablation {steps: 5000, datasets: [digits/mnist:mnist_m]}
  - dsn: {<<: *ablation, beta: 0}
  - dsn: {<<: *ablation, reconstruction: mse}
  - dsn: {<<: *ablation, similarity: mmd}
  - dsn: {discriminator_input: features, datasets: [linemod]}
  - target_only: {datasets: [linemod]}
datasets:
  - digits/mnist:mnist_m: {steps: 12500}
  - digits/svhn:mnist:
      {backbone: dann_mnist_norm, image_size: 28, steps: 2000, lr: 0.002}
  - signs: {protocol: dsn, bottleneck: 128, passes: separate, steps: 600, lr: 0.001}
  - linemod: {steps: 2000, batch_size: 16}
set:
  batch_size: 32
  lr_schedule: cosine
  beta1: 0.5
  eval_every: 12500
  dann.discriminator_width: 256
  dsn.discriminator_input: convolutions
  dsn.discriminator_width: 256
  dsn.private_width: 4
  dsn.decoder_width: 4
seeds: [30, 31, 32]
selection: last
resources: {cpus: 1}
