# Office-31 with frozen DINOv2.
# Tuning: the frozen recipe was first tried on these six tasks. The frozen defaults of dann, adda, ddc and
# confusion were chosen on A→D, so that column has seen its labels. Source-only was then tried with SGD, a
# cosine, dropout, weight decay, a lower rate, no bottleneck and no batch norm, on eight shifts among digits,
# traffic signs and LINEMOD's objects. None gained a point, so the recipe stayed.
methods: [source_only, aad, adabn, adda, afn, cdan, confusion, coral, coral_linear, dan, dann, ddc,
  entropy_min, jan, mcc, mcd, mdd, sa, sdat, shot, t3a, tent]
datasets: [office31]
set:
  frozen: true
  backbone: timm:vit_small_patch14_dinov2.lvd142m
  eval_every: 400  # only the last step is scored
seeds: 3
selection: last
