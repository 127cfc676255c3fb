# HSD, table 3(h): offsets from one convolution.
_BASE_: one-roc.yaml
MODEL:
  HSD:
    OFFSET_CONVS: 1
