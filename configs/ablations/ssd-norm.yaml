# LTD, section 4.1: SSD with batch norm from fc7 on.
_BASE_: ../SSD-VGG16-300.yaml
MODEL:
  HSD:
    TRUNK:
      FC7_NORM: True
      EXTRA_NORM: True
