# `make env` builds .conda/ from this file; `conda env create` takes it too.
name: hsd
channels:
  - conda-forge
dependencies:
  - python >=3.11,<3.13
  - detectron2 0.6.*
  - pytorch >=2.10
  - torchvision
  - timm >=1.0.20
  - pycocotools >=2.0.8
  - pip
  - pip:
      - --editable .[export,dev]
