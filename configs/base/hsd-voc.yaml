# The HSD paper's VOC recipe. An epoch of 2007 and 2012 trainval is 517 steps.
MODEL:
  HSD:
    NUM_CLASSES: 20
DATASETS:
  TRAIN: [voc_2007_trainval, voc_2012_trainval]
  TEST: [voc_2007_test]
SOLVER:
  WARMUP_ITERS: 1034  # 2 epochs
  MAX_ITER: 129250  # 250 epochs
  STEPS: [77550, 103400]  # epochs 150 and 200
