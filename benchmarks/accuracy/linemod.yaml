# What LINEMOD's backgrounds and linear pose loss add.
# Tuning: the bottleneck was chosen by the pose loss on the renderings. Backgrounds and the linear
# loss were first tried on a quarter of the photos, with their labels. `clutter` itself was not tuned.
methods:
  - source_only
  - source_only: {augment: none, pose_loss: log}
datasets: [linemod]
set: {image_size: 32, steps: 1000, eval_every: 1000, batch_size: 32, lr: 0.001, lr_schedule: cosine}
seeds: 3
selection: last
resources: {cpus: 1}
