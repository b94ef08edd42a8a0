"""The random numbers of a replication: a function of seed, configuration and number alone."""

import random
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from hashlib import blake2b
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

import numpy as np

from sstudy.errors import StudyError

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
    """Seeds the global generators. It is an import finder too, to catch a late `import torch`."""

    def __init__(self) -> None:
        self._torch_seed = 0

    def seed(self, stream: bytes, replication: int) -> np.ndarray:
        """Seed NumPy's, Python's and torch's generators, and return the entropy for `rng`."""
        digest = blake2b(stream + replication.to_bytes(8, "little"), digest_size=48).digest()
        words = np.frombuffer(digest, "<u4")
        np.random.seed(words[4:8])
        random.seed(int.from_bytes(digest[32:], "little"))
        # torch's CPU generator keeps 32 bits, so hashed seeds would repeat in a long study.
        self._torch_seed = (int.from_bytes(stream[:8], "little") + replication) % 2**63
        if torch := sys.modules.get("torch"):
            self._seed_torch(torch)
        return words[:4]

    def _seed_torch(self, torch: ModuleType) -> None:
        # torch.manual_seed would do, but takes 100 times as long without a GPU.
        torch.default_generator.manual_seed(self._torch_seed)
        if torch.version.cuda or torch.version.hip:
            torch.cuda.manual_seed_all(self._torch_seed)

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == "torch" else None
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_seed(module: ModuleType) -> None:
                execute(module)
                self._seed_torch(module)

            loader.exec_module = execute_and_seed
        return spec


@contextmanager
def seeding() -> Iterator[Seeder]:
    """Lend the global generators to a Seeder, and restore them afterwards."""
    numpy_state, python_state = np.random.get_state(), random.getstate()
    torch = sys.modules.get("torch")
    torch_state = torch.get_rng_state() if torch else None
    seeder = Seeder()
    sys.meta_path.insert(0, seeder)
    try:
        yield seeder
    finally:
        sys.meta_path.remove(seeder)
        np.random.set_state(numpy_state)
        random.setstate(python_state)
        if torch:
            torch.set_rng_state(torch_state)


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
