# The default: a small two-stage HSD that learns in minutes on a CPU.
_BASE_: base/common.yaml
MODEL:
  BACKBONE:
    FREEZE_AT: 2
  HSD:
    FIT_TO_DATA: True
    TRUNK:
      NAME: resnet18.tv_in1k
      STRIDES: [8, 16, 32]
      EXTRA_BLOCKS: ["1x1 64, 3x3 64 stride=2"]
    LATERAL: 1x1 64
    FE:
      BRANCHES: [3x3 64]
      JOIN_NEXT_LEVEL: True
      ON_TOP_LEVEL: False
INPUT:
  AUGMENTATION: jitter
SOLVER:
  OPTIMIZER: AdamW
  IMS_PER_BATCH: 8
  BASE_LR_BATCH: 8
  BASE_LR: 0.002
  WEIGHT_DECAY: 0.05
  WEIGHT_DECAY_NORM: 0.0
  WEIGHT_DECAY_BIAS: 0.0
  LR_SCHEDULER_NAME: WarmupLinearLR
  WARMUP_ITERS: 20
  MAX_ITER: 0  # chosen from the size of the training set
  STEPS: []
  AVERAGE_WEIGHTS: 0.998
  CLIP_GRADIENTS:
    ENABLED: True
    CLIP_VALUE: 10.0
