# MNIST→MNIST-M with the task's default recipe. The figures are in docs/results.md.
methods:
  - source_only
  - dann
  - source_only: {steps: 12500}  # as many as DSN takes
  - dann: {steps: 12500}
  - dsn
datasets: [digits/mnist:mnist_m]
set: {eval_every: 1250}
seeds: 3
selection: last
resources: {cpus: 1}
