# HSD, tables 3(e) and 4(a).
_BASE_: one-roc.yaml
MODEL:
  HSD:
    OFFSET_CONVS: 0
    CLASS_IOU: [0.6]
