# What the LTD paper adds to SSD: the module, and batch norm from fc7 on.
MODEL:
  HSD:
    TRUNK:
      FC7_NORM: True
      EXTRA_NORM: True
    LTD:
      REACH: 2
