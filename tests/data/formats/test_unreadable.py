"""What is not read is named for what it is."""

import pytest

FILES = [
    ("set.zip", "PK", "an archive"),
    ("labels.xlsx", "PK", "a spreadsheet's workbook"),
    ("train.tfrecord", "\0", "TFRecord"),
    ("labels.json", "version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
    ("ann/0.jpg.json", '{"objects": [{"classTitle": "cat", "points": {"exterior": []}}]}', "Supervisely"),
    ("a-asset.json", '{"asset": {"name": "0.jpg"}, "regions": []}', "VoTT"),
    ("det.json", '[{"name": "0.jpg", "labels": [{"box2d": {}}]}]', "BDD100K"),
    ("list.json", '[{"picture": "0.jpg", "things": []}]', "(it has picture, things)"),
    ("label_2/0.txt", "Car 0.00 0 -1.5 10 12 30 20 1.6 1.6 3.6 -0.6 1.7 46.7 -1.59", "KITTI"),
    ("labels/0.txt", "1 1 9 1 9 9 1 9 plane 0", "DOTA"),
    ("gt/gt.txt", "1,1,10,12,20,8,1,1,0.9", "MOT"),
    ("_annotations.txt", "0.jpg 1,2,3,4,0 5,6,7,8,1", "Keras YOLO"),
    ("training.xml", "<dataset><images><image file='0.jpg'/></images></dataset>", "dlib"),
]


@pytest.mark.parametrize(("name", "content", "what"), FILES, ids=[row[2] for row in FILES])
def test_a_file_of_another_kind(data, name, content, what):
    data.images("images", data.labels())
    data.write(name, content)
    message = data.refusal()
    assert str(data / name) in message and what in message


def test_masks_and_class_folders(data):
    data.images("cats", ["0.jpg"])
    data.images("dogs", ["1.jpg"])
    assert "image classification" in data.refusal()
    data.images("masks", ["0.png"])
    assert "segmentation masks" in data.refusal()


def test_a_picture_of_another_kind_is_not_just_called_missing(data, format_name):
    data.simple(format_name, data.labels())
    (data / "images/0.jpg").rename(data / "images/0.HEIC")
    problem = data.load().problems[0]
    assert problem.file.endswith("0.HEIC") and "HEIC file" in problem.message
