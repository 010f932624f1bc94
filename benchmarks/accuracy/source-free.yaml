# Methods that start from a source model, on USPS→MNIST. The figures are in docs/results.md.
# Tuning: `target_lr_ratio` was chosen on this task with `protocol=tuning`, so it saw the labels of
# held-out MNIST training images. At 1, SHOT-IM collapses. It is not tuned for pretrained networks.
methods: [source_only, shot, {shot: {beta: 0}}, aad, t3a]
datasets: [digits/usps:mnist]
set: {eval_every: 1000}
seeds: 1
selection: last
resources: {cpus: 1}
