# The default on a GPU: HSD-S on ResNet-50, with a wider head.
_BASE_: HSD-S.yaml
MODEL:
  HSD:
    TRUNK:
      NAME: resnet50.tv_in1k
    LATERAL: 1x1 128
    FE:
      BRANCHES: [3x3 128]
SOLVER:
  IMS_PER_BATCH: 16
  BASE_LR_BATCH: 16
  BACKBONE_LR_FACTOR: 0.25
