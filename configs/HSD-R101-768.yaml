_BASE_: HSD-R101-512.yaml
MODEL:
  ANCHOR_GENERATOR:
    SIZES: [[45], [96], [192], [384]]  # the authors give none, so these are those of 512, scaled
INPUT:
  SIZE: [768, 768]
