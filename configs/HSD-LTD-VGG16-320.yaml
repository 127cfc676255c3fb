# In neither paper: the Local Top-Down module under the HSD head.
_BASE_: HSD-VGG16-320.yaml
MODEL:
  HSD:
    LTD:
      REACH: 2
