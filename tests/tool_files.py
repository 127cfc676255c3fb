"""Labels as each labelling tool writes them. Each function takes {image: [(class, x1, y1, x2, y2), ...]} and the
images' size, and gives {file name: text}."""

import csv
import io
import json
from urllib.parse import quote
from xml.sax.saxutils import quoteattr


def stem(image):
    return image.rpartition(".")[0]


def table(rows):
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def labelme(labels, width, height):
    def document(image):
        shapes = [
            {"label": name, "points": [[x2, y1], [x1, y2]], "group_id": None, "shape_type": "rectangle", "flags": {}}
            for name, x1, y1, x2, y2 in labels[image]
        ]
        picture = {"imagePath": f"..\\images\\{image}", "imageData": None, "imageHeight": height, "imageWidth": width}
        return json.dumps({"version": "5.5.0", "flags": {}, "shapes": shapes, **picture}, indent=2)

    return {f"{stem(image)}.json": document(image) for image in labels}


def cvat(labels, width, height):
    lines = ['<?xml version="1.0" encoding="utf-8"?>', "<annotations>", "<version>1.1</version>", "<meta><job/></meta>"]
    for number, (image, boxes) in enumerate(labels.items()):
        lines.append(f'<image id="{number}" name={quoteattr(image)} width="{width}" height="{height}">')
        lines += [
            f'<box label={quoteattr(name)} occluded="0" xtl="{x1}" ytl="{y1}" xbr="{x2}" ybr="{y2}" z_order="0"/>'
            for name, x1, y1, x2, y2 in boxes
        ]
        lines.append("</image>")
    return {"annotations.xml": "\n".join([*lines, "</annotations>"])}


def studio_tasks(labels, width, height):
    for number, (image, boxes) in enumerate(labels.items(), 1):
        values = [
            {"x": x1 / width * 100, "y": y1 / height * 100, "width": (x2 - x1) / width * 100}
            | {"height": (y2 - y1) / height * 100, "rotation": 0, "rectanglelabels": [name]}
            for name, x1, y1, x2, y2 in boxes
        ]
        size = {"original_width": width, "original_height": height}
        yield number, f"/data/upload/3/{number * 7919:08x}-{quote(image)}", values, size


def studio_annotation(values, size):
    control = {"from_name": "label", "to_name": "image", "type": "rectanglelabels"}
    results = [{**size, "value": value, "id": f"r{index}", **control} for index, value in enumerate(values)]
    return {"completed_by": 1, "result": results, "was_cancelled": False}


def label_studio(*given):
    tasks = [
        {"id": number, "annotations": [studio_annotation(values, size)], "predictions": [], "data": {"image": url}}
        for number, url, values, size in studio_tasks(*given)
    ]
    return {"project-3.json": json.dumps(tasks, indent=1)}


def label_studio_storage(*given):
    return {
        f"task{number}.json": json.dumps({**studio_annotation(values, size), "task": {"data": {"photo": url}}})
        for number, url, values, size in studio_tasks(*given)
    }


def label_studio_min(*given):
    tasks = [
        {"image": url, "id": number, "annotator": 1, "annotation_id": number}
        | ({"label": [value | size for value in values]} if values else {})
        for number, url, values, size in studio_tasks(*given)
    ]
    return {"project-3.json": json.dumps(tasks)}


def label_studio_csv(*given):
    rows = [
        [number, 1, url, json.dumps([value | size for value in values]) if values else ""]
        for number, url, values, size in studio_tasks(*given)
    ]
    return {"project-3.csv": table([["annotation_id", "annotator", "image", "label"], *rows])}


def via_regions(boxes):
    return [
        {
            "shape_attributes": {"name": "rect", "x": x1, "y": y1, "width": x2 - x1, "height": y2 - y1},
            "region_attributes": {"animal": name},
        }
        for name, x1, y1, x2, y2 in boxes
    ]


def via(labels, *_):
    files = {f"{image}-1": {"filename": image, "size": -1, "regions": via_regions(labels[image])} for image in labels}
    return {"via_project.json": json.dumps({"_via_settings": {}, "_via_img_metadata": files, "_via_attributes": {}})}


def via_1(labels, *_):
    files = {
        f"{image}9": {"size": 9, "filename": image, "regions": dict(enumerate(via_regions(boxes)))}
        for image, boxes in labels.items()
    }
    return {"via_region_data.json": json.dumps(files)}


def via_3(labels, *_):
    names = sorted({name for boxes in labels.values() for name, *_ in boxes})
    regions = [
        {"vid": str(view), "z": [], "xy": [2, x1, y1, x2 - x1, y2 - y1], "av": {"1": str(names.index(name))}}
        for view, boxes in enumerate(labels.values())
        for name, x1, y1, x2, y2 in boxes
    ]
    project = {
        "project": {"vid_list": list(map(str, range(len(labels))))},
        "attribute": {"1": {"aname": "animal", "options": dict(enumerate(names))}},
        "file": {number: {"fname": image} for number, image in enumerate(labels)},
        "metadata": dict(enumerate(regions)),
        "view": {number: {"fid_list": [number]} for number in range(len(labels))},
    }
    return {"via_project.json": json.dumps(project)}


def via_csv(labels, *_):
    rows = [
        [image, 9, "{}", *map(json.dumps, region.values() or [{}, {}])]
        for image, boxes in labels.items()
        for region in via_regions(boxes) or [{}]
    ]
    header = ["#filename", "file_size", "file_attributes", "region_shape_attributes", "region_attributes"]
    return {"via_export.csv": table([header, *rows])}


def create_ml_item(image, boxes):
    annotations = [
        {"label": name, "coordinates": {"x": (x1 + x2) / 2, "y": (y1 + y2) / 2, "width": x2 - x1, "height": y2 - y1}}
        for name, x1, y1, x2, y2 in boxes
    ]
    return {"image": image, "annotations": annotations}


def create_ml(labels, *_):
    return {"annotations.json": json.dumps([create_ml_item(*item) for item in labels.items()], indent=1)}


def create_ml_labelimg(labels, *_):
    return {f"{stem(image)}.json": json.dumps([create_ml_item(image, labels[image])]) for image in labels}


def tensorflow_csv(labels, width, height):
    rows = [[image, width, height, *box] for image in labels for box in labels[image] or [[""] * 5]]
    return {"labels.csv": table([["filename", "width", "height", "class", "xmin", "ymin", "xmax", "ymax"], *rows])}


def retinanet_csv(labels, *_):
    rows = [[f"images/{image}", *box, name] for image in labels for name, *box in labels[image] or [[""] * 5]]
    return {"labels.csv": table(rows)}


def open_images(labels, width, height):
    names = sorted({name for boxes in labels.values() for name, *_ in boxes})
    rows = [
        [stem(image), "xclick", f"/m/0{names.index(name)}", 1, x1 / width, x2 / width, y1 / height, y2 / height, -1]
        for image, boxes in labels.items()
        for name, x1, y1, x2, y2 in boxes
    ]
    rows += [[stem(image)] for image, boxes in labels.items() if not boxes]
    header = ["ImageID", "Source", "LabelName", "Confidence", "XMin", "XMax", "YMin", "YMax", "IsGroupOf"]
    codes = [[f"/m/0{number}", name] for number, name in enumerate(names)]
    return {"detections.csv": table([header, *rows]), "class-descriptions-boxable.csv": table(codes)}


TOOL_FILES = {
    write.__name__: write
    for write in (
        *(labelme, cvat, label_studio, label_studio_storage, label_studio_min, label_studio_csv),
        *(via, via_1, via_3, via_csv, create_ml, create_ml_labelimg, tensorflow_csv, retinanet_csv, open_images),
    )
}
