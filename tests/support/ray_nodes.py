"""A Ray cluster of several nodes on loopback, with declared GPUs."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from support.project import wait_until
from support.requirements import free_port, require_loopback_only
from support.servers import kill_tree

RAY = str(Path(sys.executable).with_name("ray"))
# Ray swaps 127.0.0.1 for the machine's outward address, but takes the rest of loopback as it is.
HOST = "127.0.0.2"
SMALL_NODE = [f"--node-ip-address={HOST}", "--object-store-memory=80000000", "--block"]
# `ray start --address` refuses to join without this. The network namespace still confines it.
MULTI_NODE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1"}
STARTED = "Ray runtime started"
# Mounts an empty folder over $0, as if the node had a disk of its own.
HIDING = ["unshare", "--mount", "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"']


class RayNodes:
    """The head has no cores. The other nodes cannot see the folder `hidden`."""

    def __init__(self, hidden):
        require_loopback_only("Ray")
        self.address = f"{HOST}:{free_port()}"
        self.environment = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
        self._hidden = hidden
        self.folder = Path(tempfile.mkdtemp(prefix="ray-"))
        self._nodes = {}

    def __enter__(self):
        head = ["--head", f"--port={self.address.partition(':')[2]}", "--include-dashboard=false"]
        self._start("head", [RAY, "start", *head, "--num-cpus=0", f"--temp-dir={self.folder}"])
        return self

    def __exit__(self, *exception):
        for name in reversed([*self._nodes]):
            self.kill(name)
        shutil.rmtree(self.folder, ignore_errors=True)

    def add(self, name, cpus, gpus=0):
        resources = [f"--num-cpus={cpus}", f"--num-gpus={gpus}"]
        joining = [RAY, "start", f"--address={self.address}", *resources]
        self._start(name, [*HIDING, self._hidden, *joining])

    def disk_of(self, name, path):
        """Return the way from here to what that node finds at `path`."""
        return Path(f"/proc/{self._nodes[name].pid}/root{path}")

    def kill(self, name):
        kill_tree(self._nodes.pop(name))

    def _start(self, name, command):
        log = self.folder / f"{name}.log"
        environment = os.environ | self.environment | {"NODE": name, "PYTHONUNBUFFERED": "1"}
        environment |= {} if name == "head" else MULTI_NODE
        with log.open("w") as output:
            node = self._nodes[name] = subprocess.Popen(
                [*command, *SMALL_NODE], cwd="/", env=environment, stdout=output, stderr=output
            )
        wait_until(lambda: node.poll() is not None or STARTED in log.read_text())
        assert node.poll() is None, log.read_text()
