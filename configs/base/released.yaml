# Where the authors' release differs from their paper. Their checkpoints need all of it.
MODEL:
  PIXEL_MEAN: [104.0, 117.0, 123.0]
  PIXEL_STD: [1.0, 1.0, 1.0]
  HSD:
    RELEASE_SAMPLING: True
    FE:
      BRANCHES: ["3x3 128, attention, 3x3 128", "1x1 128, 3x3 128", "1x1 128, 3x3 128 dilation=3"]
      JOIN_NEXT_LEVEL: True
      ON_TOP_LEVEL: False
      DROPOUT: 0.1
