# LTD, table 4.
_BASE_: ../LTD-VGG16-300.yaml
MODEL:
  HSD:
    LTD:
      REACH: 1
