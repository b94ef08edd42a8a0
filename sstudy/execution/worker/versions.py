"""The hardware and the library versions on which results can be expected to repeat."""

import platform
import re
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType

from sstudy.fingerprint.origins import package_of


class Versions:
    """Those of the libraries that a study uses. A notebook has loaded many others."""

    def __init__(self, libraries: Iterable[str]) -> None:
        self._unused = _loaded_packages() - _with_dependencies({*libraries, "numpy"}) - {"sstudy"}
        self._n_modules = len(sys.modules)
        self._unsent = self._read()

    def news(self) -> dict[str, str]:
        """Return them all at first, and again whenever something has been imported."""
        if len(sys.modules) != self._n_modules:
            self._n_modules, self._unsent = len(sys.modules), self._read()
        news, self._unsent = self._unsent, {}
        return news

    def _read(self) -> dict[str, str]:
        versions = {"python": sys.version.split()[0]}
        for name in sorted(_loaded_packages() - self._unused):
            version = getattr(sys.modules.get(name), "__dict__", {}).get("__version__")
            if isinstance(version, str):
                versions[name] = str(version)
        return versions


@cache
def hardware(device: str, threads: int) -> str:
    """The processor decides which kernels run, and the number of threads the order of sums."""
    files = [Path("/proc/cpuinfo")]
    if device != "cpu":
        files += Path("/proc/driver/nvidia/gpus").glob("*/information")
    text = "".join(file.read_text() for file in files if file.exists())
    models = re.findall(r"^(?:model name|Model|CPU part|flags)\s*:\s*(.*)", text, re.MULTILINE)
    # Virtual machines of one model name differ in their vector instructions.
    words = [word for model in models for word in _telling(model)]
    return " ".join([device, f"threads={threads}", platform.machine(), *dict.fromkeys(words)])


def _telling(model: str) -> list[str]:
    return re.findall(r"\b(?:avx2|avx512f|amx_tile)\b", model) if " sse2 " in model else [model]


def _loaded_packages() -> set[str]:
    names = [name for name in list(sys.modules) if "." not in name and name[0] != "_"]
    return set(names) - sys.stdlib_module_names


def _with_dependencies(packages: set[str]) -> set[str]:
    """Follow what the packages' modules have imported."""
    modules: dict[str, list[ModuleType]] = {}
    for name, module in list(sys.modules.items()):
        if type(module) is ModuleType:
            modules.setdefault(package_of(name), []).append(module)
    waiting = list(packages - sys.stdlib_module_names - {"sstudy"})
    while waiting:
        values = [v for module in modules.get(waiting.pop(), ()) for v in vars(module).values()]
        homes = {v.__name__ for v in values if type(v) is ModuleType}
        homes |= {str(v.__module__) for v in values if type(v) in (type, FunctionType)}
        new = {package_of(home) for home in homes} - packages - sys.stdlib_module_names - {"sstudy"}
        packages |= new
        waiting += new
    return packages
