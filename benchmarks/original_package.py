"""Times PyPI's sstudy 0.0.5 on an empty function, in an environment of its own."""

import subprocess
import sys
import venv
from pathlib import Path

_ENVIRONMENT = Path(__file__).parents[1] / ".peers" / "sstudy"

_PROGRAM = """
import contextlib, io, sys, time
import peewee
from playhouse.db_url import connect
from sstudy import do_simulation_study

url, count, n_stored = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
db = connect(url, unquote_password=True)

class Result(peewee.Model):
    n = peewee.IntegerField()
    value = peewee.DoubleField()

    class Meta:
        database = db

Result.create_table()
with db.atomic():
    db.cursor().executemany(
        f"INSERT INTO result (n, value) VALUES ({db.param}, 0.5)", [(1,)] * n_stored
    )
began = time.perf_counter()
with contextlib.redirect_stdout(io.StringIO()):
    do_simulation_study({"n": [1]}, lambda n: {"value": 0.5}, db, Result, n_stored + count)
seconds = time.perf_counter() - began
print((Result.select().count() - n_stored) / seconds)
Result.drop_table()
"""


def original_rate(url: str, count: int, n_stored: int = 0) -> float:
    """Return replications a second."""
    python = _ENVIRONMENT / "bin" / "python"
    if not python.exists():
        venv.create(_ENVIRONMENT, with_pip=True)
        packages = ["sstudy==0.0.5", "numpy", "psycopg2-binary"]
        subprocess.run([python, "-m", "pip", "install", "-q", *packages], check=True)
    command = [python, "-I", "-c", _PROGRAM, url, str(count), str(n_stored)]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


if __name__ == "__main__":
    print(original_rate(sys.argv[1], 2000))
