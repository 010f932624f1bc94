# Syn Signs→GTSRB and LINEMOD, shortened for two cores. The figures are in docs/results.md.
methods:
  - source_only
  - dann: {discriminator_width: 256}
  - dsn: {private_width: 8, decoder_width: 8}
datasets:
  - signs
  - linemod: {image_size: 32}
set: {steps: 1000, batch_size: 32, lr: 0.001, lr_schedule: cosine}
seeds: 3
resources: {cpus: 1}
