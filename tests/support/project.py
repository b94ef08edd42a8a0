"""A user's folder, and real processes started in it."""

import json
import os
import subprocess
import sys
import textwrap
import time
import uuid
from contextlib import suppress

import pandas as pd
import psutil

import sstudy

SSTUDY = [sys.executable, "-P", "-m", "sstudy"]


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "The condition did not come true in time."
        time.sleep(0.02)
    return found


def assert_identical(frame, other):
    pd.testing.assert_frame_equal(frame, other, check_exact=True)


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.db = str(folder / "sstudy.db")
        self.environment = {}
        self._mark = uuid.uuid4().hex
        self._started = []

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def edit(self, name, old, new):
        text = (self.folder / name).read_text()
        assert old in text
        self.write(name, text.replace(old, new))
        # Python takes a file of the same size and second for unchanged.
        for compiled in self.folder.rglob("*.pyc"):
            compiled.unlink()

    def start(self, *arguments, program=SSTUDY, **options):
        environment = os.environ | {"SSTUDY_DB": self.db, "PROJECT_MARK": self._mark}
        piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        process = subprocess.Popen(
            [*program, *map(str, arguments)],
            cwd=self.folder,
            env=environment | self.environment,
            **piped | options,
        )
        self._started.append(process)
        return process

    def finish(self, process, expect=0):
        output = process.communicate(timeout=240)[0]
        assert process.returncode == expect, output
        return output

    def sstudy(self, *arguments, expect=0, **options):
        return self.finish(self.start(*arguments, **options), expect)

    def python(self, *arguments, expect=0, **options):
        return self.finish(self.start(*arguments, program=[sys.executable], **options), expect)

    def status(self):
        [status] = json.loads(self.sstudy("status", "--json"))
        return status

    def frame(self, db=None, **options):
        return sstudy.load(db or self.db, **options).frame()

    def n_stored(self):
        try:
            return int(sstudy.load(self.db).source.n_done.sum())
        except sstudy.StoreError:
            return 0

    def processes(self):
        """Return whatever descends from this project's commands and still lives, orphans too."""
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error):
                if process.environ().get("PROJECT_MARK") == self._mark:
                    found.append(process)
        return found

    def end_processes(self):
        for process in self.processes() if self._started else ():
            # Some of Ray's processes overwrite their environment, and so the mark.
            with suppress(psutil.Error):
                for member in [process, *process.children(recursive=True)]:
                    with suppress(psutil.Error):
                        member.kill()
