# The default on a GPU: HSD-N's recipe on ResNet-50, with a head twice as wide.
_BASE_: HSD-N.yaml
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
