# HSD-N's recipe on ResNet-18. Its head starts untrained, and is therefore plainer.
_BASE_: HSD-N.yaml
MODEL:
  HSD:
    TRUNK:
      NAME: resnet18.tv_in1k
    LATERAL: 1x1 96
    PYRAMID_BLOCK: ""
    FE:
      BRANCHES: [3x3 96]
    CLASS_EMBEDDING: 0
    BACKBONE_DROPOUT: 0.2
