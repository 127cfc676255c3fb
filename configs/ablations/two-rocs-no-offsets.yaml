# HSD, table 4(c).
_BASE_: two-rocs.yaml
MODEL:
  HSD:
    OFFSET_CONVS: 0
