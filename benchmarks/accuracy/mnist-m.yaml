# MNIST→MNIST-M, shortened for two cores. The figures are in docs/results.md.
methods:
  - source_only
  - dann: {ramp: 0.3, discriminator_width: 256}
  - dsn: {private_width: 8, decoder_width: 8}
  # MMD needs SGD and more steps, so it has a baseline of its own.
  - source_only: {steps: 12000, optimizer: sgd, lr: 0.03, datasets: [digits/mnist:mnist_bsds]}
  - dsn:
      similarity: mmd
      steps: 12000
      optimizer: sgd
      lr: 0.03
      warm_up: 0.03
      alpha: 0.1
      gamma: 0.5
      private_width: 8
      decoder_width: 8
      datasets: [digits/mnist:mnist_bsds]
datasets: [digits/mnist:mnist_bsds, digits/mnist:mnist_m]
set: {image_size: 28, steps: 6000, lr: 0.002, lr_schedule: cosine}
seeds: 3
resources: {cpus: 1}
