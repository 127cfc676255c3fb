# HSD, table 3(d).
_BASE_: one-roc.yaml
MODEL:
  HSD:
    OFFSET_CONVS: 0
    CLASS_IOU: [0.5]
