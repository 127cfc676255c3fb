# HSD, table 5(c): FE without its non-local branch.
_BASE_: ../HSD-VGG16-320.yaml
MODEL:
  HSD:
    FE:
      BRANCHES: ["3x3 128", "1x1 128, 3x3 128 dilation=3"]
