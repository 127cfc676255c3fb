# `make env` builds .conda/ from this file; `conda env create` takes it too.
name: hsd
channels:
  - conda-forge
dependencies:
  # The only reason for a floor under .python-version: conda-forge has no Detectron2 with this PyTorch for a newer one.
  - python >=3.12
  - detectron2 0.6.*
  - pytorch >=2.10
  - torchvision
  - timm >=1.0.20
  - pycocotools >=2.0.8
  - pip
  - pip:
      - --editable .[export,label,track,dev]
