# All four papers on small digits, with no download. DAC changes a ResNet, so the plan adds
# source-only on that network.
methods: [source_only, dann, adda, dsn, dac_p, dac_sc]
datasets: [quickstart]
seeds: 3
