import numpy as np
import pytest

from sstudy_methods.devices import resolve_device
from sstudy_methods.extras import MissingExtraError, require_extra
from sstudy_methods.randomness import as_generator


def test_the_device_is_the_argument_then_the_workers_then_the_cpu(monkeypatch):
    monkeypatch.delenv("SSTUDY_DEVICE", raising=False)
    assert resolve_device(None).type == "cpu"
    monkeypatch.setenv("SSTUDY_DEVICE", "meta")
    assert (resolve_device(None).type, resolve_device("cpu").type) == ("meta", "cpu")


@pytest.mark.parametrize(("name", "message"), [("gpu", "must be 'cpu'"), ("cuda:99", "finds")])
def test_a_device_that_is_not_there_is_refused(name, message):
    with pytest.raises(ValueError, match=message):
        resolve_device(name)


def test_a_missing_extra_names_the_install_command():
    with pytest.raises(MissingExtraError, match=r'Flying needs wings: run `pip install "\.\[wings'):
        require_extra("wings", "Flying")


def test_no_rng_means_numpys_global_state():
    np.random.seed(3)
    first, second = as_generator(None).random(), as_generator(None).random()
    np.random.seed(3)
    assert as_generator(None).random() == first != second


def test_seeds_and_both_kinds_of_generator_are_accepted():
    generator = np.random.default_rng(1)
    assert as_generator(generator) is generator
    assert as_generator(1).random() == generator.random()
    assert len({as_generator(np.random.RandomState(1)).random() for _ in range(2)}) == 1
