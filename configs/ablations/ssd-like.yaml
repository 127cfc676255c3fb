# HSD, tables 1(a) and 3(a): plain predictors, and one matching on the anchors.
_BASE_: one-roc.yaml
MODEL:
  HSD:
    OFFSET_CONVS: 0
    CLASSIFY_REGRESSED: False
    CLASS_IOU: [0.5]
