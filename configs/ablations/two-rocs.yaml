# HSD, tables 1(c), 2(d) and 4(d): no FE module.
_BASE_: ../HSD-VGG16-320.yaml
MODEL:
  HSD:
    FE:
      BEFORE_STAGE: 0
