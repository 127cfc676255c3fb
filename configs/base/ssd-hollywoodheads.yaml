# The LTD paper's HollywoodHeads recipe, at the learning rate of its release: the paper prints 0.01.
MODEL:
  HSD:
    NUM_CLASSES: 1
DATASETS:
  TRAIN: [hollywoodheads_val]
  TEST: [hollywoodheads_test]
SOLVER:
  MAX_ITER: 24000
  STEPS: [16000, 20000]
