"""Which column of a table of boxes holds what."""

from __future__ import annotations

import re

from ...layout.tables import Row, column_key
from ...layout.tree import IMAGE, kind_of

Columns = dict[str, int]

CORNERS = ("x1", "y1", "x2", "y2")
CORNER_AND_SIZE = ("x1", "y1", "width", "height")
CENTRE_AND_SIZE = ("cx", "cy", "width", "height")
POINT_AND_SIZE = ("x", "y", "width", "height")  # the point is the corner, if it is in pixels
BOXES = (CORNERS, CORNER_AND_SIZE, CENTRE_AND_SIZE, POINT_AND_SIZE)

# Each column's names, the surest first.
_NAMES = {
    "file": "filename imagefilename imagepath filepath imagename imagefile imgpath imgname image file path img picture "
    "photo imageurl url imageid imgid frame name id",
    "class": "classname labelname categoryname class label category classes labels species object objectname tag type "
    "name classid categoryid labelid",
    "x1": "xmin x1 left xtl minx topleftx xleft x0",
    "y1": "ymin y1 top ytl miny toplefty ytop y0",
    "x2": "xmax x2 right xbr maxx bottomrightx xright",
    "y2": "ymax y2 bottom ybr maxy bottomrighty ybottom",
    "cx": "xcenter xcentre centerx centrex cx xc",
    "cy": "ycenter ycentre centery centrey cy yc",
    "x": "x",
    "y": "y",
    "width": "w width",
    "height": "h height",
    "image width": "imagewidth imgwidth imgw width w",
    "image height": "imageheight imgheight imgh height h",
    "split": "split set subset mluse",
    "crowd": "isgroupof iscrowd crowd",
    "difficult": "difficult",
    "score": "score confidence conf",
    "rotation": "rotation angle",
}
_NUMBER = re.compile(r"(?i)[-+]?[\d.,][\d.,\s']*(e[-+]?\d+)?|nan|-?inf|")


def header_columns(row: Row) -> Columns | None:
    """The columns that a header names, if they give a picture and a box."""
    keys = {column_key(name): index for index, name in reversed(list(enumerate(row)))}
    keys |= {re.sub("^b?box", "", key): index for key, index in keys.items() if re.match("b?box.", key)}
    if "x3" in keys:  # a polygon, whose first two corners are no box
        return None
    if {"x0", "y0", "x1", "y1"} <= keys.keys() and "x2" not in keys:
        keys["x2"], keys["y2"] = keys.pop("x1"), keys.pop("y1")
    named = {role: [keys[name] for name in names.split() if name in keys] for role, names in _NAMES.items()}
    if named["image width"] and not named["x2"]:  # a plain `width` beside the box's own is the picture's
        for role in ("width", "height"):
            plain = [index for index, name in enumerate(row) if column_key(name) == role]
            named[f"image {role}"] += plain
    box = next((roles for roles in BOXES if all(named[role] for role in roles)), ())
    others = [role for role in _NAMES if not any(role in roles for roles in BOXES)]
    columns: Columns = {}
    for role in (*box, *others):
        if free := [index for index in named[role] if index not in columns.values()]:
            columns[role] = free[0]
    return columns if box and "file" in columns else None


def text_columns(rows: list[Row], columns: Columns) -> list[int]:
    """The columns that hold words, and have no known name."""
    others = (index for index in range(min(map(len, rows), default=0)) if index not in columns.values())
    return [index for index in others if not all(_NUMBER.fullmatch(row[index]) for row in rows)]


def plain_columns(row: Row) -> Columns | None:
    """The columns of a table with no header, told by one of its rows."""
    file = next((index for index, cell in enumerate(row[:2]) if kind_of(cell) == IMAGE), None)
    if file is None:
        return None
    if file == 0 and not any(row[6:]):  # a spreadsheet may add empty columns
        row = row[:6]
    are_numbers = [bool(_NUMBER.fullmatch(cell)) for cell in row[file + 1 :]]
    if (
        file == 0
        and len(row) == 6
        and all(are_numbers[:4])
        and (row[5] == "" or not are_numbers[4] or row[5].isdecimal())
    ):
        return {"file": 0, **dict(zip(CORNERS, range(1, 5), strict=True)), "class": 5}  # Keras RetinaNet
    if file == 0 and are_numbers == [True, True, False, True, True, True, True] and all(row):  # TensorFlow's order
        return {role: index for index, role in enumerate(("file", "image width", "image height", "class", *CORNERS))}
    if len(are_numbers) in (7, 9) and all(are_numbers[1:]) and not are_numbers[0]:
        # Google's AutoML and TensorFlow Lite's Model Maker: four corners, of which two may be empty.
        places = {"class": 1, "x1": 2, "y1": 3, "x2": 6, "y2": 7}
        is_rectangle = row[file + 4 : file + 6] in (["", ""], [row[file + 6], row[file + 3]])
        columns = {"file": file, **{role: file + place for role, place in places.items()}}
        return (columns | {"split": 0} if file else columns) if is_rectangle else None
    return None
