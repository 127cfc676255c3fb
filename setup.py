import re
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent
SOURCE = "projects/HSD"

setup(
    name="hsd",
    version=re.findall(r'__version__ = "(.+)"', (ROOT / SOURCE / "hsd/__init__.py").read_text("utf-8"))[0],
    description="The Hierarchical Shot Detector, SSD and the Local Top-Down module, on Detectron2",
    long_description=(ROOT / "README.md").read_text("utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.12",
    # hsd/configs is a link to configs/. With one root, an editable install is a plain entry in sys.path, which wins
    # over a clone that is itself called hsd.
    packages=find_packages(SOURCE),
    package_dir={"": SOURCE},
    package_data={"hsd": ["py.typed", "pretrained/*"], "hsd.configs": ["*.yaml", "*/*.yaml", "digests.json"]},
    # Detectron2 is not on PyPI, so it is not listed: environment.yml brings it. PyTorch has no bound here, lest pip
    # replace the one that a Detectron2 was compiled against: hsd/compatibility.py checks it.
    install_requires=[
        "av>=19.2",
        "huggingface_hub",
        "imagecodecs>=2027.1.1",
        "lxml>=6",
        "matplotlib",
        "numpy",
        "opencv-python-headless>=4.10",
        "pillow>=11",
        "pycocotools>=2.0.8",
        "pyyaml",
        "tabulate",
        "tifffile>=2027.1.1",
        "timm>=1.0.20",
        "torch",
        "torchvision",
        "tqdm",
    ],
    extras_require={
        "export": ["onnx", "onnxruntime", "onnxscript", "openvino"],
        "label": ["transformers>=5.27"],
        "track": ["supervision", "trackforge>=0.4"],
        "dev": ["flask", "mypy>=2.5,<2.6", "psutil", "pytest", "pytest-xdist", "ruff>=0.17,<0.18", "types-PyYAML"],
    },
    entry_points={"console_scripts": ["hsd = hsd.cli:main"]},
)
