"""What a study finds around it in the runner, and must find on another node too."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from sstudy.errors import WorkerError
from sstudy.fingerprint.parts import Fingerprinter, changed_files

CREDENTIALS = ("SSTUDY_DB", "PGPASSWORD", "MYSQL_PWD")


def public_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in CREDENTIALS}


@dataclass(frozen=True, kw_only=True)
class Environment:
    folder: str
    variables: dict[str, str]
    """Only those that the study's code names: the rest may hold secrets."""
    files: dict[Path, str]

    @classmethod
    def of(cls, fingerprinter: Fingerprinter) -> Self:
        environment = public_environment()
        named = {name for uses in fingerprinter.uses() for name in uses.variables}
        variables = {name: environment[name] for name in named & environment.keys()}
        return cls(folder=os.getcwd(), variables=variables, files=fingerprinter.files)

    def enter(self) -> None:
        # A node with a disk of its own has no such folder.
        with suppress(OSError):
            os.chdir(self.folder)
        for name, value in self.variables.items():
            os.environ.setdefault(name, value)
        if changed := changed_files(self.files):
            raise WorkerError(
                f"A worker on {os.uname().nodename} finds other contents than the runner did in "
                f"{', '.join(changed)}. Give every node the same file, and leave it unchanged "
                "during the run."
            )
