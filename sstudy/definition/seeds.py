"""The random numbers of a replication: a function of seed, configuration and number alone."""

import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from hashlib import blake2b
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

import numpy as np

from sstudy.errors import StudyError

_SEEDED_LIBRARIES = ("torch", "numba")
# The public way to seed numba is to compile a function, which takes half a second.
_NUMBA_RANDOM = "numba._helperlib"
_STREAM_OF_IMPORTS = bytes(16)
_GENERATORS = (
    np.random.BitGenerator,
    np.random.Generator,
    np.random.RandomState,
    np.random.SeedSequence,
    random.Random,
)


def stream_of(seed: int, unpaired_key: str) -> bytes:
    """Return the root of the random numbers of all configurations that share this key."""
    return blake2b(f"{seed}:{unpaired_key}".encode(), digest_size=16).digest()


class Seeder:
    """Seeds the global generators.

    It is an import finder too. Only a worker's first replication executes a module that the
    function imports, so that must neither use nor change a replication's random numbers.
    """

    def __init__(self) -> None:
        self._digest, self._torch_seed = b"", 0
        self._is_importing = False

    def seed(self, stream: bytes, replication: int) -> np.ndarray:
        """Seed NumPy, Python, torch and numba, and return the entropy for `rng`."""
        digest = blake2b(stream + replication.to_bytes(8, "little"), digest_size=48).digest()
        words = np.frombuffer(digest, "<u4")
        np.random.seed(words[4:8])
        random.seed(int.from_bytes(digest[32:], "little"))
        self._digest = digest
        # torch's CPU generator keeps 32 bits, so hashed seeds would repeat in a long study.
        self._torch_seed = (int.from_bytes(stream[:8], "little") + replication) % 2**63
        for library in _SEEDED_LIBRARIES:
            if library in sys.modules:
                self._seed_library(library)
        return words[:4]

    def _seed_library(self, library: str) -> None:
        if library == "numba":
            words = np.frombuffer(blake2b(self._digest, digest_size=32).digest(), "<u4")
            for at, state in enumerate(_numba_states()):
                sys.modules[_NUMBA_RANDOM].rnd_seed(state, words[4 * at : 4 * at + 4])
            return
        torch = sys.modules["torch"]
        # torch.manual_seed would do, but takes 100 times as long without a GPU.
        torch.default_generator.manual_seed(self._torch_seed)
        if torch.version.cuda or torch.version.hip:
            torch.cuda.manual_seed_all(self._torch_seed)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if self._is_importing and name not in _SEEDED_LIBRARIES:
            return None
        spec = spec_from_later_finders(self, name, path, target)
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader.exec_module = partial(self._execute, spec.loader)  # type: ignore[method-assign]
        return spec

    def _execute(self, loader: SourceFileLoader, module: ModuleType) -> None:
        del loader.exec_module
        if self._is_importing:
            loader.exec_module(module)
            if module.__name__ in _SEEDED_LIBRARIES:
                self._seed_library(module.__name__)
            return
        seeds = self._digest, self._torch_seed
        # It is listed already, though still empty, and may be one of the libraries to seed.
        listed = sys.modules.pop(module.__name__, None)
        new = [name for name in _SEEDED_LIBRARIES if name not in sys.modules]
        try:
            with _generators_restored():
                self.seed(_STREAM_OF_IMPORTS, 0)
                sys.modules.update({module.__name__: listed} if listed else {})
                self._is_importing = True
                loader.exec_module(module)
        finally:
            self._is_importing = False
            self._digest, self._torch_seed = seeds
        for library in sys.modules.keys() & new:
            self._seed_library(library)


def spec_from_later_finders(
    finder: object, name: str, path: Sequence[str] | None, target: ModuleType | None
) -> ModuleSpec | None:
    """Return what Python would import if `finder` stepped aside."""
    later = sys.meta_path[sys.meta_path.index(finder) + 1 :]  # type: ignore[arg-type]
    found = (other.find_spec(name, path, target) for other in later if hasattr(other, "find_spec"))
    return next(filter(None, found), None)


@contextmanager
def seeding() -> Iterator[Seeder]:
    """Lend the global generators to a Seeder, and restore them afterwards."""
    seeder = Seeder()
    sys.meta_path.insert(0, seeder)
    try:
        with _generators_restored():
            yield seeder
    finally:
        sys.meta_path.remove(seeder)


@contextmanager
def _generators_restored() -> Iterator[None]:
    with ExitStack() as stack:
        stack.callback(np.random.set_state, np.random.get_state())
        stack.callback(random.setstate, random.getstate())
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            if torch.cuda.is_initialized():
                stack.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
            elif torch.version.cuda or torch.version.hip:
                stack.callback(torch.cuda.manual_seed_all, torch.initial_seed())
        if numba := sys.modules.get(_NUMBA_RANDOM):
            for state in _numba_states():
                stack.callback(numba.rnd_set_state, state, numba.rnd_get_state(state))
        yield


def _numba_states() -> tuple[int, int]:
    numba = sys.modules[_NUMBA_RANDOM]
    return numba.rnd_get_np_state_ptr(), numba.rnd_get_py_state_ptr()


def global_generators() -> tuple[Any, Any]:
    """Return the objects behind `numpy.random.*` and `random.*`."""
    return np.random.mtrand._rand, random.random.__self__  # type: ignore[attr-defined]


def is_generator(value: object) -> bool:
    of_torch = getattr(sys.modules.get("torch"), "Generator", ())
    return isinstance(value, (*_GENERATORS, of_torch))


def refuse_outside_generator(generator: object, holder: str) -> None:
    """Only the global generators are seeded anew for each replication."""
    of_torch = getattr(sys.modules.get("torch"), "default_generator", None)
    if all(generator is not seeded for seeded in (*global_generators(), of_torch)):
        raise StudyError(
            f"The study uses {holder}, which holds a random generator made outside the study's "
            "function. Every worker would draw the same numbers from its own copy. Give the "
            "function an `rng` parameter, and draw from that."
        )
