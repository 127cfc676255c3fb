import numpy as np

from hsd import Detections
from hsd.data.pictures.drawing import class_colour, draw_detections, text_tag

NAMES = ["red blood cell", "platelet"]


def drawn(corners, side):
    classes = np.arange(len(corners)) % 2
    found = Detections(np.hstack([corners, np.add(corners, side)]), np.full(len(corners), 0.9), classes, NAMES)
    return draw_detections(np.zeros((480, 640, 3), np.uint8), found)


def shows(image, text, size, class_index):
    tag = text_tag(text, size, class_colour(class_index))
    starts = np.argwhere((image == tag[0, 0]).all(axis=2))
    return any(np.array_equal(image[y : y + tag.shape[0], x : x + tag.shape[1]], tag) for y, x in starts)


def test_labels_of_close_boxes_do_not_cover_each_other():
    image = drawn([[200, 200], [215, 204]], 90)
    assert shows(image, "red blood cell 0.90", 12, 0) and shows(image, "platelet 0.90", 12, 1)
    assert not shows(image, "platelet: 1", 12, 1)


def test_a_crowd_stays_visible_and_gets_a_legend():
    corners = np.array([(5 + 31 * column, 60 + 31 * row) for row in range(10) for column in range(20)])
    image = drawn(corners, 26)
    assert not any(image[y + 2 : y + 24, x + 2 : x + 24].any() for x, y in corners)
    assert shows(image, "red blood cell: 100", 12, 0) and shows(image, "platelet: 100", 12, 1)


def test_a_picture_smaller_than_a_label_is_drawn():
    found = Detections(np.array([[0.0, 0, 5, 4]] * 3), np.ones(3), np.array([0, 1, 0]), NAMES)
    assert draw_detections(np.zeros((5, 6, 3), np.uint8), found).shape == (5, 6, 3)
