"""CIFAR-10's training images (Krizhevsky, 2009)."""

import functools
import io
import pickle
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

import numpy as np
from PIL import Image

from sstudy_studies.datasets.sources import MissingData, Source, file_checksum

CLASSES = (
    "airplane",
    "automobile",
    "bird",
    "cat",
    "deer",
    "dog",
    "frog",
    "horse",
    "ship",
    "truck",
)
SIDE = 32
IMAGES_PER_CLASS = 5000
_JPEG_ARCHIVE = "cifar10/cifar10-jpeg.tar.xz"

CIFAR10 = Source(
    title="CIFAR-10",
    path="cifar10/cifar-10-python.tar.gz",
    url="https://www.cs.toronto.edu/~kriz/cifar-10-python.tar.gz",
    checksum="md5:c58f30108f718f92721af3b95e74349a",
    alternatives=(_JPEG_ARCHIVE,),
)


def load_cifar10(
    label: int, *, side: int = SIDE, rows: np.ndarray | slice = slice(None)
) -> np.ndarray:
    """Return `rows` of one class's training images, a row each, with values in [0, 1].

    A row holds the red, then the green, then the blue plane. With `side` below 32, square
    blocks of pixels are averaged.
    """
    if label not in range(len(CLASSES)):
        raise ValueError(f"label must be an integer from 0 to 9; got {label!r}.")
    if side not in (1, 2, 4, 8, 16, 32):
        raise ValueError(f"side must divide {SIDE}; got {side!r}.")
    images, labels = _read(CIFAR10.locate())
    block = SIDE // side
    blocks = images[np.flatnonzero(labels == label)[rows]].reshape(-1, 3, side, block, side, block)
    return blocks.mean(axis=(3, 5), dtype=np.float32).reshape(len(blocks), -1) / 255


def is_jpeg(file: Path) -> bool:
    """Tell the lossy substitute, ``train/<class>/NNNN.jpg``, from the publisher's archive."""
    return file.name == PurePosixPath(_JPEG_ARCHIVE).name


@functools.lru_cache(maxsize=1)
def _read(file: Path) -> tuple[np.ndarray, np.ndarray]:
    try:
        return _read_jpegs(file) if is_jpeg(file) else _read_batches(file)
    except (tarfile.TarError, EOFError, OSError) as error:
        raise MissingData(f"{file} cannot be read ({error}). Download {CIFAR10.url}.") from error


def _read_batches(file: Path) -> tuple[np.ndarray, np.ndarray]:
    # Unpickling runs code, so nothing but the publisher's own file is opened.
    if (found := file_checksum(file, "md5")) != CIFAR10.checksum:
        raise MissingData(
            f"{file} is not the publisher's archive: its checksum is {found}, not "
            f"{CIFAR10.checksum}. Download {CIFAR10.url} again."
        )
    batches = [
        pickle.loads(content, encoding="bytes")
        for path, content in sorted(_members(file))
        if path.name.startswith("data_batch_")
    ]
    return (
        np.concatenate([batch[b"data"] for batch in batches]),
        np.concatenate([batch[b"labels"] for batch in batches]),
    )


def _read_jpegs(file: Path) -> tuple[np.ndarray, np.ndarray]:
    images, labels = [], []
    for path, content in sorted(_members(file)):
        if path.match("train/*/[0-9]*.jpg") and path.parent.name in CLASSES:
            images.append(np.asarray(Image.open(io.BytesIO(content))).transpose(2, 0, 1).ravel())
            labels.append(CLASSES.index(path.parent.name))
    if not images:
        raise MissingData(f"{file} holds no train/<class>/NNNN.jpg. Download {CIFAR10.url}.")
    return np.stack(images), np.array(labels)


def _members(file: Path) -> Iterator[tuple[PurePosixPath, bytes]]:
    with tarfile.open(file) as archive:
        for member in archive:
            if member.isfile() and (content := archive.extractfile(member)):
                yield PurePosixPath(member.name), content.read()
