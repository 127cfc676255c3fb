"""Name what HSD cannot read, so that its owner knows what to do with it."""

from __future__ import annotations

import os
import re

from ...errors import UserError
from ..layout.documents import Glance
from ..layout.tree import IMAGE, Tree, kind_of

FORMATS = "COCO, VOC, YOLO, LabelMe, CVAT, Label Studio, VIA, CreateML or CSV"

_EXPORT = "Export or convert the labels to COCO JSON, VOC XML or YOLO text."
_COLUMNS = "the columns filename, class, xmin, ymin, xmax and ymax"
_FILES_LOOKED_AT = 3  # of each kind in each folder

_BY_SUFFIX = {
    "zip tar tgz gz bz2 xz 7z rar": ("an archive", "Unpack it, and point --data at the folder."),
    "xlsx xls xlsm ods numbers": ("a spreadsheet's workbook", f"Save it as CSV, with {_COLUMNS}."),
    "tfrecord tfrecords record": ("a TensorFlow TFRecord file", "Point --data at the labels that it was made from."),
    "parquet arrow": ("a Parquet or Arrow table", f"Write its pictures to a folder, and a CSV file with {_COLUMNS}."),
    "mat": ("a MATLAB file", _EXPORT),
    "h5 hdf5": ("an HDF5 file", _EXPORT),
    "geojson shp gpkg": ("a map's shapes (GeoJSON, a shapefile or a GeoPackage)", _EXPORT),
    "manifest": ("a SageMaker Ground Truth manifest", _EXPORT),
    "ndjson jsonl odgt": ("JSON Lines", _EXPORT),
    "vott": ("a VoTT project", "Export it from VoTT as CSV or VOC XML."),
}
_BY_KEYS = {
    ("asset", "regions"): "VoTT's JSON",
    ("classTitle", "points"): "Supervisely's JSON",
    ("classTitle", "geometryType"): "Supervisely's JSON",
    ("data_row", "projects"): "Labelbox's JSON",
    ("Label", "objects"): "Labelbox's JSON",
    ("source-ref",): "a SageMaker Ground Truth manifest",
    ("box2d",): "BDD100K's or Scalabel's JSON",
    ("items", "categories", "label_id"): "Datumaro's JSON",
    ("tags", "shapes", "tracks"): "a CVAT backup",
    ("item", "slots"): "V7 Darwin's JSON",
    ("instances", "metadata"): "SuperAnnotate's JSON",
    ("imgHeight", "objects"): "Cityscapes' JSON",
    ("features", "geometry"): "GeoJSON",
    ("outputs", "time_labeled"): "Colabeler's JSON",
}
_NUMBER = r"-?\d[\d.e+-]*"
_BY_TEXT = {
    rf"^[A-Za-z_]\S*( {_NUMBER}){{14,15}} *$": "KITTI's text",
    rf"^({_NUMBER} ){{8}}[A-Za-z]\S*( \d)? *$": "DOTA's text",
    rf"^(\d+,){{2}}({_NUMBER},){{6,7}}{_NUMBER}$": "MOT's text",
    r"^(\d+,){7}\d,?$": "VisDrone's text",
    r"^\S+\.jpg\n\d+\n(\d+ ){9}\d": "WIDER FACE's text",
    rf"^\S+\.\w+( ({_NUMBER},){{4}}\d+)+ *$": "Keras YOLO's text",
    rf"^[A-Za-z][\w -]*( {_NUMBER}){{4}} *$": "text with a class name before each box, as OIDv4 ToolKit writes",
    r"<dataset>[\s\S]*<image file=": "dlib's XML",
    r"<(PcGts|alto)\b": "PAGE or ALTO XML",
    r"<ASAP_Annotations": "ASAP's XML",
}


def refuse_if_known(path: str) -> None:
    """Raise an error if the file is of a kind that is known, and is not read."""
    suffix = os.path.splitext(path)[1][1:].lower()
    found = _by_content(Glance(path)) if kind_of(path) != IMAGE else None
    if found := found or next((what for ends, what in _BY_SUFFIX.items() if suffix in ends.split()), None):
        raise UserError(f"{path} is {found[0]}, which HSD does not read as labels. {found[1]}")


def _by_content(glance: Glance) -> tuple[str, str] | None:
    if glance.head.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer", "Fetch the file itself with `git lfs pull`."
    if re.match(rb"(?i)<(!doctype )?html", glance.head) and kind_of(glance.path):
        return "a web page", "Download the file itself."
    if glance.head.startswith((b"{", b"[")):
        names = (name for keys, name in _BY_KEYS.items() if glance.has(*keys))
    elif kind_of(glance.path) in ("txt", "xml"):
        text = "\n".join(line[:300] for line in glance.lines[:12])
        names = (name for pattern, name in _BY_TEXT.items() if re.search(pattern, text, re.MULTILINE))
    else:
        return None
    return next(((name, _EXPORT) for name in names), None)


def refuse_known_files(tree: Tree) -> None:
    """The same for a folder. Its labels count before the archive that they may have come from."""
    folders = tree.walk(tree.root)
    for kind in ("json", "xml", "txt", "csv"):
        for path in (path for folder in folders for path in tree.files(folder, kind)[:_FILES_LOOKED_AT]):
            refuse_if_known(path)
    suffixes = tuple(f".{suffix}" for ends in _BY_SUFFIX for suffix in ends.split())
    others = [path for path in tree.other_files if path.lower().endswith(suffixes) and os.path.isfile(path)]
    for path in sorted(others, key=lambda path: path.lower().endswith((".zip", ".tar", ".gz")))[:1]:
        refuse_if_known(path)


def unknown_layout(path: str) -> UserError:
    glance = Glance(path)
    if kind_of(path) == "csv":
        return UserError(
            f"{path} is a table with no boxes that HSD can find: it starts {''.join(glance.lines[:1])[:120]!r}. "
            f"Give it a header with {_COLUMNS}."
        )
    marks = sorted(glance.keys) or [tag.decode() for tag in dict.fromkeys(re.findall(rb"<(\w+)", glance.head))]
    has = f" (it has {', '.join(marks[:8])})" if marks else ""
    return UserError(f"{path} holds no labels in {FORMATS} format{has}. {_EXPORT}")


def no_labels(tree: Tree, data: object) -> UserError:
    """For a folder with nothing but pictures."""
    homes = [folder for folder in tree.walk(tree.root) if tree.stems(folder, IMAGE)]
    masks = [home for home in homes if re.search("(?i)mask|segment|label|annot|^gt", os.path.basename(home))]
    fix = "Point --data at the folder that holds both the images and their labels."
    if masks and len(homes) > len(masks):
        fix = f"{masks[0]} seems to hold segmentation masks, and HSD needs boxes. {_EXPORT}"
    elif len(homes) > 1 and len({tree.split(home) for home in homes}) < len(homes):
        fix = f"If its folders are classes, as for image classification, draw boxes around the objects first. {fix}"
    return UserError(f"{data} holds no labels in {FORMATS} format. {fix}")
