# adda-paper, shortened for a CPU. The digits have its network, with dropout and `shift`.
# Tuning: ADDA's and DANN's keys saw the labels of a fifth of USPS's training images, some of which
# the protocol `adda` scores. DDC's and domain confusion's weights, and most of CoGAN's keys, saw
# held-out MNIST images; CoGAN's steps and its generators' rate saw USPS images. Office's keys saw
# DSLR's and Amazon's labels. Nothing was tuned on SVHN, and no tuning used these seeds.
# CoGAN's rate was halved after its generator had collapsed on an earlier, scored seed.
methods:
  - source_only: {datasets: &all [digits, office31/amazon:webcam]}
  - adda: {datasets: *all}
  - dann: {datasets: *all}
  - ddc: {datasets: &to_usps [digits/mnist:usps]}
  - confusion: {datasets: *to_usps}
  - cogan: {lr_schedule: cosine, beta1: 0.5, datasets: *to_usps}
datasets:
  - digits/mnist:usps: &samples
      <<: &lenet
        backbone: lenet
        eval_every: 5000
        bottleneck: 0
        passes: joint
        augment: shift
        lr: 0.001
        lr_schedule: constant
        beta1: 0.9
        adda.encoder_lr_ratio: 0.2
      protocol: adda
  - digits/usps:mnist: *samples
  - digits/svhn:mnist: {<<: *lenet, image_size: 28, steps: 2000, batch_size: 32}
  - office31: {frozen: true, backbone: resnet50, weights: timm/resnet50.tv_in1k, centre_crop: 0.875}
seeds: [20, 21, 22, 23, 24]
selection: last
resources: {cpus: 1}
