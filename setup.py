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
    python_requires=">=3.11",
    packages=[*find_packages(SOURCE), "hsd.configs"],
    package_dir={"hsd": f"{SOURCE}/hsd", "hsd.configs": "configs"},
    package_data={"hsd": ["py.typed"], "hsd.configs": ["*.yaml", "*/*.yaml"]},
    # Detectron2 is not on PyPI, so it is not listed: environment.yml brings it.
    install_requires=[
        "defusedxml",
        "matplotlib",
        "numpy",
        "opencv-python-headless>=4.10",
        "pillow>=10.1",
        "pycocotools>=2.0.8",
        "pyyaml",
        "tabulate",
        "timm>=1.0.20",
        "torch>=2.10",
        "torchvision",
        "tqdm",
    ],
    extras_require={
        "export": ["onnx", "onnxruntime", "openvino"],
        "dev": ["mypy>=2.5,<2.6", "pytest", "ruff>=0.17,<0.18", "types-PyYAML"],
    },
    entry_points={"console_scripts": ["hsd = hsd.cli:main"]},
)
