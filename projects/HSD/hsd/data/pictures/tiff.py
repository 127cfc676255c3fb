"""The pages of a TIFF file, and the deep pixels among them, which Pillow and OpenCV each read only in part."""

from __future__ import annotations

from collections.abc import Iterator
from typing import BinaryIO

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPage

_PLAIN_COLOURS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.RGB)


def list_pages(stream: BinaryIO) -> Iterator[tuple[int, TiffPage]]:
    """Each page with its place in the file, less the previews and masks that are stored among them."""
    with TiffFile(stream) as file:
        if not file.pages:
            raise ValueError("it ends before its first page")
        for index in range(len(file.pages)):
            page = file.pages.get(index)
            assert isinstance(page, TiffPage)
            if not index or not (page.is_reduced or page.is_mask):
                yield index, page
        # tifffile only logs that the chain of pages breaks off.
        file.filehandle.seek(file.pages.next_page_offset or 0)
        if file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize):
            raise ValueError(f"it breaks off after page {len(file.pages)}")


def is_deep(page: TiffPage) -> bool:
    return page.dtype is not None and page.dtype.itemsize > 1 and page.photometric in _PLAIN_COLOURS


def deep_pixels(page: TiffPage) -> np.ndarray:
    """(H, W, C) grey or BGR, and alpha if it has one. Of more bands, the first three count as red, green and blue."""
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]  # (bands stored apart, H, W, bands stored together)
    bands = np.concatenate(planes, axis=2)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        bands = (2**page.bitspersample - 1 if bands.dtype.kind == "u" else 0) - bands
    has_alpha = bool(page.extrasamples) and page.extrasamples[-1] != EXTRASAMPLE.UNSPECIFIED
    colours = [2, 1, 0] if bands.shape[2] - has_alpha >= 3 else [0]
    return bands[..., colours + [-1] * has_alpha]
