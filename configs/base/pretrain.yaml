# Pre-training on COCO, on one GPU. There is more to learn than the model can hold, so nothing fights overfitting.
MODEL:
  BACKBONE:
    FREEZE_AT: 0
  HSD:
    FIT_TO_DATA: False
    COCO_WEIGHTS: False
    BACKBONE_DROPOUT: 0.0
    BOX_NOISE: 0.05
    CLASS_EMBEDDING: 128
INPUT:
  ZOOM: [0.65, 1.6]
  STRETCH: 0.15
  MOSAIC_AFTER: -1
  END_UNWARPED: False
DATALOADER:
  CACHE_GB: 32.0
SOLVER:
  IMS_PER_BATCH: 384
  BASE_LR_BATCH: 384
  BASE_LR: 0.004
  WARMUP_ITERS: 300
  MAX_ITER: 30000
