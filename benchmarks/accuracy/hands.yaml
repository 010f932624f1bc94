# From colour to depth, on the suite that benchmarks/fingerspelling.py writes. Nothing was tuned.
methods: [source_only, adda, dann, mcc]
datasets: [hands/rgb:depth]
set: {frozen: true, backbone: resnet18, weights: timm/resnet18.tv_in1k, eval_every: 400}
seeds: 3
selection: last
resources: {cpus: 1}
