# The baselines of the ADDA paper, under its protocol. The figures are in docs/results.md.
methods:
  - source_only
  - ddc
  - confusion
  - source_only:  # for CoGAN
      {steps: 4000, batch_size: 16, lr_schedule: cosine, beta1: 0.5, weight_decay: 5e-4}
  - cogan
datasets: [digits/mnist:usps]
set: {protocol: adda}
seeds: 3
selection: last
resources: {cpus: 1}
