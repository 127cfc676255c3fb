# HSD-N's recipe on ResNet-18, with a wider head.
_BASE_: HSD-N.yaml
MODEL:
  HSD:
    TRUNK:
      NAME: resnet18.tv_in1k
    LATERAL: 1x1 96
    FE:
      BRANCHES: [3x3 96]
