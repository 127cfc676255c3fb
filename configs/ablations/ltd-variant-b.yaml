# LTD, table 3: a convolution after every deconvolution.
_BASE_: ../LTD-VGG16-300.yaml
MODEL:
  HSD:
    LTD:
      VARIANT: b
