# Your own images on a laptop: dabench grid run adapt -d SUITE/SOURCE:TARGET
# It ends with a verdict. benchmarks/rules.py says which labels chose these rows.
methods:
  - source_only
  - mcc
  - osbp
  - smoothed: {of: source_only}
  - source_only: {label: clip, backbone: clip_b32}
  - mcc: {label: clip mcc, backbone: clip_b32}
  - osbp: {label: clip osbp, backbone: clip_b32}
  - smoothed: {label: clip smoothed, of: clip}
  - zero_shot: {label: zero_shot, backbone: clip_b32}
  - stata: {label: stata, backbone: clip_b32}
  - smoothed: {label: both smoothed, of: [source_only, clip]}
  - class_means: {label: both class_means, of: [source_only, mcc, clip, clip mcc]}
  - ensemble: {label: both osbp, of: [osbp, clip osbp]}
set:
  frozen: true
  backbone: timm:vit_small_patch14_dinov2.lvd142m
  image_size: 224
  eval_every: 400
selection: agreement
skip_refused: true
baselines: false
