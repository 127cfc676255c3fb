# HSD, table 5(b): FE for the first stage only.
_BASE_: ../HSD-VGG16-320.yaml
MODEL:
  HSD:
    FE:
      BEFORE_STAGE: 1
