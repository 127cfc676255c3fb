# The LTD paper's COCO recipe, with the anchors for input 300.
MODEL:
  ANCHOR_GENERATOR:
    SIZES: [[21, 45], [45, 99], [99, 153], [153, 207], [207, 261], [261, 315]]
  HSD:
    NUM_CLASSES: 80
DATASETS:
  TRAIN: [coco_2017_train]
  TEST: [coco_2017_val]
SOLVER:
  MAX_ITER: 400000
  STEPS: [280000, 360000]
