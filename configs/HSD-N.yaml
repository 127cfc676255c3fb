# The default on a CPU: a small two-stage HSD that learns in minutes. HSD-S and HSD-M share its recipe.
_BASE_: base/common.yaml
MODEL:
  BACKBONE:
    FREEZE_AT: 2
  ANCHOR_GENERATOR:
    SIZES: [[24], [64], [160]]
    ASPECT_RATIOS: [[1.0]]  # two stages reach any shape from one anchor a cell
  HSD:
    FIT_TO_DATA: True
    COCO_WEIGHTS: True
    TRUNK:
      NAME: mobilenetv4_conv_small.e2400_r224_in1k
      STRIDES: [8, 16, 32]
      EXTRA_BLOCKS: []
    LATERAL: 1x1 64 | 1x1 128 | 1x1 256  # width is cheap where there are few cells
    PYRAMID: True
    PYRAMID_BLOCK: separable
    FE:
      BRANCHES: []
      BLOCK: 3x3 | separable, 1x1 | separable
      ON_TOP_LEVEL: False
    CLASS_EMBEDDING: 128
    OFFSET_SPAN: 0.9
    BOX_NOISE: 0.1
    LOSS: aligned
    REJECT_THRESHOLD: 0.0  # the aligned loss teaches stage 2 at anchors that stage 1 has not chosen
    NMS_THRESH_TEST: 0.6
    VOTE_THRESH_TEST: 0.5
    SCORE_VOTERS_TEST: 3
INPUT:
  KEEP_ASPECT: True
  ANTIALIAS: True
  AUGMENTATION: jitter
  MOSAIC_AFTER: 15  # against overfitting, which only a longer run suffers
  END_UNWARPED: True
SOLVER:
  OPTIMIZER: AdamW
  IMS_PER_BATCH: 8
  BASE_LR_BATCH: 8
  BASE_LR: 0.002
  BACKBONE_LR_FACTOR: 0.5
  WEIGHT_DECAY: 0.05
  WEIGHT_DECAY_NORM: 0.0
  WEIGHT_DECAY_BIAS: 0.0
  LINEAR_DECAY: True
  LR_SCHEDULER_NAME: WarmupCosineLR  # the nearest that DefaultTrainer has
  WARMUP_ITERS: 20
  MAX_ITER: 2000  # hsd.Trainer chooses it from the size of the training set
  STEPS: []
  CLIP_GRADIENTS:
    ENABLED: True
    CLIP_VALUE: 10.0
TEST:
  DETECTIONS_PER_IMAGE: 3000
