# HSD, tables 1(b), 2(b), 3(i) and 4(b).
_BASE_: two-rocs.yaml
MODEL:
  HSD:
    NUM_STAGES: 1
