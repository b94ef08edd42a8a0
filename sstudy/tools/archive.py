"""One zip with all that a referee needs to read a study, and to run it again."""

import re
import shlex
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from importlib.metadata import packages_distributions
from pathlib import Path, PurePosixPath
from typing import Any

from sstudy.results import Results, overview
from sstudy.results.escaping import markdown_text
from sstudy.results.files import replacing, suffix_of
from sstudy.store.database import Database
from sstudy.store.merge import merge_store
from sstudy.store.schema import open_store
from sstudy.store.sources import Source
from sstudy.tools.history import RunLog

_CONTENTS = """\
- `report.html`: design, failures, summaries and plots.
- `results.parquet`: a row per finished replication.
- `failures.parquet`: a row per failed replication.
- `study.db`: the same results, and those of earlier runs, for `sstudy.load("study.db")`.
- `history.txt`: the runs, and how the code changed between them.
- `requirements.txt`: the versions of the libraries.
- `source/`: the code of the latest run, and in `levels.txt` its object levels.
"""


def archive(
    database: Database, results: Results, path: Path | None, report: Mapping[str, Any]
) -> Path:
    path = path or Path(re.sub(r"[^\w-]", "_", results.name) + ".zip")
    suffix_of(path, [".zip"])
    log = RunLog(database, results.name)
    latest = next((run for run in reversed(log.runs) if run.notes.source), None)
    source = log.source(latest.notes.source if latest else "")
    data_files = {
        name.removeprefix("file "): digest
        for run in log.runs
        for name, digest in run.notes.digests(run.notes.named_files | run.notes.files).items()
    }
    texts = {
        "README.md": "\n\n".join(_readme(results, source, [*data_files.keys() - source.files])),
        "history.txt": log.describe(with_diff=True),
        "requirements.txt": "\n".join(_requirements(results)),
        "source/levels.txt": "\n".join(f"{name}: {text}" for name, text in source.levels.items()),
    }
    with replacing(path) as scratch, tempfile.TemporaryDirectory(dir=scratch.parent) as temporary:
        folder = Path(temporary)
        results.report(folder / "report.html", **report)
        results.export(folder / "results.parquet", details=True)
        failures = results.failures()
        levels = {name: str for name in results.factors if failures[name].dtype == object}
        failures.astype(levels).to_parquet(folder / "failures.parquet")
        with open_store(folder / "study.db", create=True) as copy:
            merge_store(database, copy, results.name)
        with zipfile.ZipFile(scratch, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as written:
            for name, text in texts.items():
                written.writestr(name, text + "\n")
            for name, text in source.files.items():
                parts = [part for part in PurePosixPath(name).parts if part not in ("/", "..")]
                written.writestr("/".join(["source", *parts]), text)
            for file in sorted(folder.iterdir()):
                written.write(file, file.name)
    return path


def _readme(results: Results, source: Source, data_files: list[str]) -> Iterator[str]:
    data = results.source.outline
    yield f"# {markdown_text(results.name)}"
    yield f"A simulation study: {overview.progress(results.source)}."
    yield from map(
        markdown_text, filter(None, [overview.mixed_code(data), overview.mixed_versions(data)])
    )
    yield _CONTENTS.strip()
    yield "## Verifying"
    if not source.entry:
        why = "was not defined at the top of a file" if source.files else "stored no source"
        yield f"The study {why}. Put it in `source/study.py` first."
    target = shlex.quote(f"./{source.entry or 'study.py'}:{results.name}")
    python = " or ".join(overview.versions(data).get("python", ["3"]))
    yield (
        f"With Python {python}, this runs 100 random replications again, and lists any that "
        "differ. Other hardware may change the last digits."
    )
    verify = f"sstudy verify {target} --db ../study.db"
    yield "\n".join(
        f"    {line}" for line in ["pip install -r requirements.txt", "cd source", verify]
    )
    if data_files:
        yield "The study also reads these files, which are not in this archive:"
        yield "\n".join(f"- {markdown_text(name)}" for name in sorted(data_files))


def _requirements(results: Results) -> Iterator[str]:
    distributions = {**packages_distributions(), "sstudy": ["sstudy"]}
    for name, used in sorted(overview.versions(results.source.outline).items()):
        earlier = f"  # Earlier runs had {', '.join(used[:-1])}." * (len(used) > 1)
        # Python itself, and a module of the user's, are nothing to install.
        yield f"{distributions.get(name, [f'# {name}'])[0]}=={used[-1]}{earlier}"
