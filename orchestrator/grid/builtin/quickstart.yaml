# All four papers on small digits, with no download.
methods:
  - source_only
  - dann
  - adda
  - dsn
  - source_only: {backbone: resnet8}  # DAC changes a ResNet, so this is its baseline
  - dac_p
  - dac_sc
datasets: [quickstart]
seeds: 2
