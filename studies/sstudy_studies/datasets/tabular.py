"""The tables of chapters 5 and 6 of the thesis: diamonds, SGEMM, SDSS galaxies and PNAD incomes."""

import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from sstudy_studies.datasets.delimited import as_numbers, read_table, require_none
from sstudy_studies.datasets.sources import MissingData, Source, file_checksum

_RAW = "https://raw.githubusercontent.com"
DIAMONDS = Source(
    title="Diamonds",
    path="diamonds/diamonds.csv",
    url=f"{_RAW}/mwaskom/seaborn-data/71e2436a092d714350de0fc409ca8a8714e7e78f/diamonds.csv",
    checksum="sha256:9574730b03aba241d899c4a97511c5061b19358fab89510774fb6c24168345c4",
)
SGEMM = Source(
    title="SGEMM",
    path="sgemm/sgemm_product_dataset.zip",
    url="https://archive.ics.uci.edu/static/public/440/sgemm+gpu+kernel+performance.zip",
    checksum="sha256:8d3ee0d82708df11b54debc6a4fbade77c604a047f019fa7940413032eb7b096",
    alternatives=("sgemm/sgemm+gpu+kernel+performance.zip", "sgemm/sgemm_product.csv"),
)
SDSS_SUBSTITUTE = tuple(
    Source(
        title="SDSS Main Galaxy Sample",
        path=f"sdss/SDSS_MGS.{part}",
        url=f"{_RAW}/mgckind/MLZ/c3d6d003/mlz/test/SDSS_MGS.{part}",
        checksum=f"sha256:{digest}",
    )
    for part, digest in [
        ("train", "f16579e52e5bdafcb7afda2e98353d671cc446216b73068a16d7558ab0e09c04"),
        ("test", "037f4fa18d298c4d3077bea5665161e2006240413e52e51a7aa7a18509274103"),
    ]
)
PNAD_SUBSTITUTE = Source(
    title="PNAD 2015 extract",
    path="pnad/dados.csv",
    advice="It is in github.com/RickelmeDSC/analise-descritiva-pnad-2015, at commit 96f62f23.",
)
SDSS_ORIGINAL = Source(title="Izbicki and Lee's galaxies", path="sdss/spectroscopic.csv")
PNAD_ORIGINAL = Source(title="PNAD 2015 households", path="pnad/pnad-2015-domicilios.csv")

_DIAMOND_COLUMNS = ["carat", "cut", "color", "clarity", "depth", "table", "price", "x", "y", "z"]
_GRADES = {
    "cut": ["Fair", "Good", "Very Good", "Premium", "Ideal"],
    "color": list("DEFGHIJ"),
    "clarity": ["I1", "SI2", "SI1", "VS2", "VS1", "VVS2", "VVS1", "IF"],
}
_KERNEL_PARAMETERS = [
    *("mwg", "nwg", "kwg", "mdimc", "ndimc", "mdima", "ndimb"),
    *("kwi", "vwm", "vwn", "strm", "strn", "sa", "sb"),
]
_RUNS = [f"run{number} (ms)" for number in range(1, 5)]
_BANDS = ["u", "g", "r", "i", "z", "u-g", "g-r", "r-i", "i-z"]
_PNAD_FACTORS = ["uf", "sexo", "cor"]
_PNAD_NUMBERS = ["idade", "anos de estudo"]
_INCOME_PER_HEAD = "v4621"
_INCOME_NOT_DECLARED = 999_999_999_999
# Identifiers, and the V46 and V99 blocks: the sample's design, and other forms of the income.
_NOT_HOUSEHOLD_FEATURES = ("v0101", "v0102", "v0103", "v46", "v99", "upa")
_MOST_CODES = 30


@dataclass(frozen=True, kw_only=True)
class Dataset:
    """Features, with factors as categorical columns, and a response in its own units."""

    features: pd.DataFrame
    response: np.ndarray
    files: tuple[Path, ...]
    is_substitute: bool = False

    @property
    def checksums(self) -> list[str]:
        return [file_checksum(file) for file in self.files]


def diamonds() -> Dataset:
    """Return ggplot2's diamonds in the file's order; the response is the price."""
    file = DIAMONDS.locate()
    table = read_table(file.read_bytes(), file, _DIAMOND_COLUMNS)[_DIAMOND_COLUMNS]
    columns = dict(as_numbers(table.drop(columns=list(_GRADES)), file))
    for name, grades in _GRADES.items():
        spelled = table[name].astype(str).str.lower().map({one.lower(): one for one in grades})
        require_none(spelled.isna().to_frame(), table[[name]], file, f"one of {', '.join(grades)}")
        columns[name] = spelled.astype(pd.CategoricalDtype(grades))
    features = pd.DataFrame(columns)[_DIAMOND_COLUMNS]
    price = features.pop("price").to_numpy()
    return Dataset(features=features, response=price, files=(file,))


def sgemm() -> Dataset:
    """Return the 14 parameters of a GPU kernel; the response is its mean time over four runs."""
    file = SGEMM.locate()
    content = _member(file, "sgemm_product.csv") if file.suffix == ".zip" else file.read_bytes()
    columns = _KERNEL_PARAMETERS + _RUNS
    table = as_numbers(read_table(content, file, columns)[columns], file)
    times = table[_RUNS].to_numpy().mean(axis=1)
    return Dataset(features=table[_KERNEL_PARAMETERS], response=times, files=(file,))


def sdss() -> Dataset:
    """Return galaxies and their redshifts: the thesis' sample if at hand, or else a substitute."""
    if file := SDSS_ORIGINAL.find_local():
        table = as_numbers(read_table(file.read_bytes(), file, ["redshift"]), file)
        redshift = table.pop("redshift").to_numpy()
        return Dataset(features=table, response=redshift, files=(file,))
    files = tuple(source.locate() for source in SDSS_SUBSTITUTE)
    table = pd.concat(map(_main_galaxy_sample, files), ignore_index=True)
    redshift = table.pop("redshift").to_numpy()
    return Dataset(features=table, response=redshift, files=files, is_substitute=True)


def pnad() -> Dataset:
    """Return Brazilian incomes in 2015: the thesis' households if at hand, or else a substitute."""
    if file := PNAD_ORIGINAL.find_local():
        return _households(file)
    file = PNAD_SUBSTITUTE.locate()
    # The extract's heights were made up by its authors, and are left out.
    columns = [*_PNAD_FACTORS, *_PNAD_NUMBERS, "renda"]
    table = as_numbers(read_table(file.read_bytes(), file, columns)[columns], file)
    income = table.pop("renda").to_numpy()
    features = table.astype(dict.fromkeys(_PNAD_FACTORS, "category"))
    return Dataset(features=features, response=income, files=(file,), is_substitute=True)


def _member(archive: Path, name: str) -> bytes:
    try:
        with zipfile.ZipFile(archive) as opened:
            return opened.read(name)
    except (zipfile.BadZipFile, KeyError):
        raise MissingData(f"{archive} is not a zip archive that holds {name}.") from None


def _main_galaxy_sample(file: Path) -> pd.DataFrame:
    # The file's own header leaves out the error of u.
    names = ["redshift", *_BANDS, *(f"e{band}" for band in _BANDS)]
    _, _, rows = file.read_bytes().partition(b"ei-z")
    return as_numbers(read_table(" ".join(names).encode() + rows, file, names), file)


def _households(file: Path) -> Dataset:
    table = read_table(file.read_bytes(), file, [_INCOME_PER_HEAD])
    income = as_numbers(table[[_INCOME_PER_HEAD]], file, allow_missing=True).to_numpy()[:, 0]
    is_declared = income < _INCOME_NOT_DECLARED
    kept = [name for name in table if not name.startswith(_NOT_HOUSEHOLD_FEATURES)]
    columns = {}
    for name, values in as_numbers(table[kept], file, allow_missing=True)[is_declared].items():
        if values.nunique() <= _MOST_CODES:
            columns[name] = values.fillna(-1).astype("category")
        else:
            columns |= {name: values.fillna(0), f"{name} missing": values.isna()}
    features = pd.DataFrame(columns).reset_index(drop=True)
    return Dataset(features=features, response=income[is_declared], files=(file,))
