# The HSD paper's COCO recipe. An epoch of train2017 is 3,696 steps.
_BASE_: base/common.yaml
MODEL:
  HSD:
    TRUNK:
      NAME: vgg16.tv_in1k
INPUT:
  SIZE: [320, 320]
  AUGMENTATION: ssd
SOLVER:
  OPTIMIZER: SGD
  IMS_PER_BATCH: 32
  BASE_LR: 0.004
  WARMUP_ITERS: 7392  # 2 epochs
  MAX_ITER: 591360  # 160 epochs
  STEPS: [332640, 443520, 517440]  # epochs 90, 120 and 140
