import subprocess
import sys

import pytest
from PIL import Image

from hsd.data.pictures.sources import find_sources, read_frames


def test_linked_folders_are_followed_once_and_never_back_up(data):
    data.images("in/own", ["a.jpg"])
    data.images("elsewhere", ["b.jpg"])
    data.images("unrelated", ["c.jpg"])
    links = {"again": "in/own", "linked": "elsewhere", "twice": "elsewhere", "own/loop": "in", "up": ".", "gone": "no"}
    for link, target in links.items():
        (data / "in" / link).symlink_to(data / target)
    assert find_sources([str(data / "in")], None, pytest.fail) == [data / "in/own/a.jpg", data / "in/linked/b.jpg"]


def test_only_several_pages_are_numbered_and_a_cut_is_named_after_them(tmp_path):
    page, complaints = Image.new("L", (40, 30)), []
    page.save(tmp_path / "one.tif")
    page.save(tmp_path / "two.TIFF", save_all=True, append_images=[page])
    (tmp_path / "cut.tif").write_bytes((tmp_path / "two.TIFF").read_bytes()[:-500])
    frames = read_frames(find_sources([str(tmp_path)], None, pytest.fail), complaints.append)
    assert [frame.numbered_stem for frame in frames] == ["cut-000000", "one", "two-000000", "two-000001"]
    assert len(complaints) == 1 and "cut.tif" in complaints[0]


def test_plain_pictures_need_none_of_the_other_decoders(data):
    data.images(".", ["a.jpg", "b.png"])
    program = f"""
import sys, hsd.inference.writers
from hsd.data.pictures.sources import find_sources, read_frames
print(len(list(read_frames(find_sources([{str(data.root)!r}], None, print), print))))
print(*{{"av", "imagecodecs", "tifffile", "torch"}} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == ["2"]
