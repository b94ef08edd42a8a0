"""Chooses how a run's workers get the study: as copies of the user's process where that is safe."""

import tempfile
from contextlib import suppress
from functools import cached_property
from typing import IO

from sstudy.definition.design import Design
from sstudy.errors import require_extra
from sstudy.execution.backends.local import LocalCluster
from sstudy.execution.backends.pool import Cluster
from sstudy.execution.main_thread import MainThread
from sstudy.execution.options import RunOptions
from sstudy.execution.payload.arrays import Arrays, missing_here, write_chunk
from sstudy.execution.payload.sources import gather_sources
from sstudy.execution.payload.study import Payload, pack
from sstudy.execution.worker.processes import CannotFork, Interpreters, Template
from sstudy.execution.worker.study import study_for_workers
from sstudy.execution.worker.supervisor import Supply
from sstudy.fingerprint.parts import Fingerprinter


class Workers:
    """Make it before any store is opened, so that the copy holds no connection of ours."""

    def __init__(self, design: Design, fingerprinter: Fingerprinter, options: RunOptions) -> None:
        self.study = study_for_workers(design, fingerprinter, check=options.check)
        self.main_thread = MainThread()
        self.copy: Template | None = None
        self._needs_gpus = any(design.gpus)
        self._fingerprinter = fingerprinter
        self._options = options
        self._local: tuple[Payload, IO[bytes]] | None = None
        self._loaded = Interpreters(self._local_payload, forks=True)
        self._new = Interpreters(self._local_payload, forks=False)
        self._abandoned: list[Template] = []
        # Copies would all talk through the one socket.
        if not any(uses.has_connection for uses in fingerprinter.uses()):
            self.copy_again()

    def copy_again(self) -> None:
        self.abandon_copy()
        with suppress(CannotFork):
            self.copy = Template.of_this_process(self.study)

    def abandon_copy(self) -> None:
        self._abandoned += [self.copy] if self.copy else []
        self.copy = None

    def are_copies(self, start: str) -> bool:
        return bool(self.copy) and not start and self._options.ray is None

    def supply(self, start: str, is_isolated: bool = False) -> Supply:
        source = self._new if start == "new" else (not start and self.copy) or self._loaded
        return Supply(source, self._new, self.study.setup, is_isolated)

    def cluster(self, start: str = "", is_isolated: bool = False) -> Cluster:
        """Raise StudyError if the study has to be sent to workers, and cannot."""
        if self._options.ray is None:
            if not self.are_copies(start):
                self._write_payload()
            supply = self.supply(start, is_isolated)
            return LocalCluster(supply, self._options.workers, needs_gpus=self._needs_gpus)
        require_extra("ray", "ray")
        from sstudy.execution.backends.ray_cluster import Cargo, RayCluster
        from sstudy.execution.backends.ray_connection import connect

        payload, arrays = self._packed
        connect(self._options.ray)
        cargo = Cargo(payload, gather_sources(self._fingerprinter), start != "new", is_isolated)
        return RayCluster(cargo, arrays)

    def close(self) -> None:
        self.main_thread.close()
        self.abandon_copy()
        for template in self._abandoned:
            template.close()
        self._loaded.close()
        if self._local:
            self._local[1].close()

    @cached_property
    def _packed(self) -> tuple[Payload, Arrays]:
        return pack(self.study, self._fingerprinter)

    def _local_payload(self) -> tuple[Payload, IO[bytes]]:
        return self._local or self.main_thread.call(self._write_payload)

    def _write_payload(self) -> tuple[Payload, IO[bytes]]:
        if not self._local:
            (payload, arrays), data = self._packed, tempfile.TemporaryFile()  # noqa: SIM115
            for offset, chunk in arrays.chunks(missing_here(payload.segments)):
                write_chunk(data, offset, chunk)
            self._local = payload, data
        return self._local
