import dataclasses
import io
import pickle
import tarfile

import numpy as np
import pytest
from PIL import Image

from sstudy_studies.datasets import MissingData, cifar10
from sstudy_studies.datasets.sources import file_checksum


def write_archive(file, members):
    file.parent.mkdir(exist_ok=True)
    with tarfile.open(file, f"w:{file.suffix[1:]}") as archive:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SSTUDY_DATA", str(tmp_path))
    return tmp_path / "cifar10"


@pytest.fixture
def batches(folder):
    images = np.random.default_rng(0).integers(256, size=(3, 4, 3072), dtype=np.uint8)
    names = ["data_batch_2", "data_batch_1", "test_batch"]
    members = {
        f"cifar-10-batches-py/{name}": pickle.dumps({b"data": data, b"labels": [0, 3, 3, 9]})
        for name, data in zip(names, images, strict=True)
    }
    write_archive(folder / "cifar-10-python.tar.gz", members)
    return images


def test_reads_the_publishers_training_batches_in_order(folder, batches, monkeypatch):
    checksum = file_checksum(folder / "cifar-10-python.tar.gz", "md5")
    monkeypatch.setattr(cifar10, "CIFAR10", dataclasses.replace(cifar10.CIFAR10, checksum=checksum))
    expected = np.concatenate([batches[1, 1:3], batches[0, 1:3]]) / 255
    np.testing.assert_allclose(cifar10.load_cifar10(3), expected, rtol=1e-6)
    colours = expected[[2]].reshape(1, 3, -1).mean(axis=2)
    np.testing.assert_allclose(cifar10.load_cifar10(3, side=1, rows=[2]), colours, rtol=1e-5)


def test_pickles_with_another_checksum_are_not_opened(batches):
    with pytest.raises(MissingData, match="not the publisher's archive"):
        cifar10.load_cifar10(0)


def test_jpegs_become_planes_of_red_green_and_blue(folder):
    Image.new("RGB", (32, 32), (255, 128, 0)).save(image := io.BytesIO(), "JPEG")
    members = {f"{part}/cat/0000.jpg": image.getvalue() for part in ("train", "test")}
    write_archive(folder / "cifar10-jpeg.tar.xz", members)
    np.testing.assert_allclose(
        cifar10.load_cifar10(3, side=2), [np.repeat([1, 0.5, 0], 4)], atol=0.02
    )


def test_a_damaged_or_absent_archive_says_how_to_get_one(folder):
    with pytest.raises(MissingData, match=r"is not in SSTUDY_DATA.*Download https"):
        cifar10.load_cifar10(0)
    folder.mkdir()
    (folder / "cifar10-jpeg.tar.xz").write_text("<html>Not found</html>")
    with pytest.raises(MissingData, match=r"(?s)cannot be read.*Download https"):
        cifar10.load_cifar10(0)


@pytest.mark.skipif(not cifar10.CIFAR10.find_local(), reason="CIFAR-10 is not in SSTUDY_DATA")
def test_the_real_images_have_their_known_mean_colour():
    colours = np.stack([cifar10.load_cifar10(label, side=1) for label in range(10)])
    assert colours.shape == (10, cifar10.IMAGES_PER_CLASS, 3)
    np.testing.assert_allclose(colours.mean(axis=(0, 1)), [0.491, 0.482, 0.447], atol=0.003)
