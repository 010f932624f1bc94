# The vision-language methods on frozen CLIP ViT-B/32, with every image of the target scored.
# Nothing was tuned. For the published zero-shot figures, add --set 'prompt=a picture of a {folder}'.
methods:
  - zero_shot
  - wise_ft
  - stata
  - tda
  - source_only
  - mcc
  - shot
  - source_only: {text_head: true}
  - mcc: {text_head: true}
  - shot: {text_head: true}
datasets: [pacs: {protocol: whole}, office31]
set: {frozen: true, backbone: clip_b32, image_size: 224, eval_every: 400}
baselines: false
seeds: 1
selection: last
