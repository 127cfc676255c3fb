# LTD, table 3: a lateral sum after every deconvolution.
_BASE_: ../LTD-VGG16-300.yaml
MODEL:
  HSD:
    LTD:
      VARIANT: c
