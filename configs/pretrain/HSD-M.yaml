_BASE_: [../HSD-M.yaml, ../base/pretrain.yaml]
SOLVER:
  BACKBONE_LR_FACTOR: 0.25
