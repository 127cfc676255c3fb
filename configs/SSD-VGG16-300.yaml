# SSD as the LTD paper trains it, on VOC 2007 and 2012 trainval: one stage of plain predictors.
_BASE_: base/common.yaml
MODEL:
  ANCHOR_GENERATOR:
    SIZES: [[30, 60], [60, 111], [111, 162], [162, 213], [213, 264], [264, 315]]
    ASPECT_RATIOS:
      - [1.0, 0.5, 2.0]
      - [1.0, 0.5, 2.0, 0.33333, 3.0]
      - [1.0, 0.5, 2.0, 0.33333, 3.0]
      - [1.0, 0.5, 2.0, 0.33333, 3.0]
      - [1.0, 0.5, 2.0]
      - [1.0, 0.5, 2.0]
    STEPS: [8, 16, 32, 64, 100, 300]
    CAP: False
  HSD:
    NUM_CLASSES: 20
    TRUNK:
      FC6_DILATION: 6
      L2_NORM: True
      EXTRA_NORM: False
      EXTRA_BLOCKS:
        - 1x1 256, 3x3 512 stride=2
        - 1x1 128, 3x3 256 stride=2
        - 1x1 128, 3x3 256 padding=0
        - 1x1 128, 3x3 256 padding=0
    LATERAL: ""
    FE:
      BEFORE_STAGE: 0
    NUM_STAGES: 1
    OFFSET_CONVS: 0
    CLASSIFY_REGRESSED: False
    CLASS_IOU: [0.5]
INPUT:
  SIZE: [300, 300]
DATASETS:
  TRAIN: [voc_2007_trainval, voc_2012_trainval]
  TEST: [voc_2007_test]
SOLVER:
  BASE_LR: 0.001
  WARMUP_ITERS: 500  # not in the paper; without it, the first steps can diverge
  MAX_ITER: 120000
  STEPS: [80000, 100000]
