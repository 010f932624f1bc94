# Syn Signs→GTSRB with a small network, for two cores. Nothing was tuned.
methods: [source_only, dann, {dsn: {private_width: 4, decoder_width: 4}}]
datasets: [signs]
set:
  backbone: lenet
  image_size: 32
  steps: 1000
  eval_every: 1000
  batch_size: 32
  lr: 0.001
  lr_schedule: cosine
  dann.discriminator_width: 256
selection: last
resources: {cpus: 1}
