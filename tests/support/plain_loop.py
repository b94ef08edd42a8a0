"""The specification: python plain_loop.py STUDY.py prints what each replication must give.

It executes the script, and calls the function once in each of many forks. It shares no code with
the workers, apart from the seeds' roots.
"""

import json
import multiprocessing
import os
import random
import sys
from hashlib import blake2b
from types import ModuleType

import numpy as np


def call(design, configuration, replication):
    key = design.stream(configuration) + replication.to_bytes(8, "little")
    digest = blake2b(key, digest_size=48).digest()
    words = np.frombuffer(digest, "<u4")
    np.random.seed(words[4:8])
    random.seed(int.from_bytes(digest[32:], "little"))
    levels = [design.grid.levels[at] for at in configuration]
    rng = np.random.Generator(np.random.PCG64(words[:4]))
    return design.function(**{level.factor: level.value for level in levels}, rng=rng)


multiprocessing.set_start_method("fork")
sys.argv = sys.argv[1:]
sys.path[0] = os.getcwd()
module = sys.modules["script"] = ModuleType("script")
module.__file__ = os.path.abspath(sys.argv[0])
namespace = vars(module)
with open(sys.argv[0]) as script:
    exec(compile(script.read(), sys.argv[0], "exec"), namespace)
design = namespace["s"].design
for configuration, count in zip(design.grid.configurations, design.replications, strict=True):
    for replication in range(count):
        if not os.fork():
            outputs = call(design, configuration, replication)
            print("row", json.dumps(float(outputs["x"])), flush=True)
            os._exit(0)
        assert os.wait()[1] == 0
