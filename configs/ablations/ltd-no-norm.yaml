# LTD, section 4.1: no batch norm.
_BASE_: ../LTD-VGG16-300.yaml
MODEL:
  HSD:
    TRUNK:
      FC7_NORM: False
      EXTRA_NORM: False
    LTD:
      NORM: False
