# LINEMOD, shortened for two cores.
# Tuning: the bottleneck was chosen by the pose loss on the renderings, and nothing else was tuned.
methods:
  - source_only
  - dann: {discriminator_width: 256}
  - dann: {discriminator_width: 256, max_lambda: 0}  # only the batch norm sees the target
  - dsn: {private_width: 8, decoder_width: 8}
  - target_only
datasets: [linemod]
set: {image_size: 32, steps: 1000, batch_size: 32, lr: 0.001, lr_schedule: cosine}
seeds: 3
selection: last
resources: {cpus: 1}
