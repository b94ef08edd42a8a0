import zipfile

import numpy as np
import pandas as pd
import pytest

from sstudy_studies.datasets import MissingData, tabular
from sstudy_studies.datasets.density_tasks import available_tasks

DIAMONDS = """carat,cut,color,clarity,depth,table,price,x,y,z
0.5,Very Good,E,SI2,61.5,55,1500,5.1,5.2,3.1
1.25,Fair,J,IF,60,58,7000,7,7.1,4.2
"""


@pytest.fixture
def save(tmp_path, monkeypatch):
    monkeypatch.setenv("SSTUDY_DATA", str(tmp_path))

    def write(source, text):
        file = tmp_path / source.path
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(text.encode())
        return file

    return write


@pytest.mark.parametrize(
    "text",
    [
        DIAMONDS,
        DIAMONDS.replace(",", ";").upper(),
        DIAMONDS.replace(",", "\t").replace("\n", "\r\n\r\n"),
        "\ufeffPrices, 2008\n\n" + DIAMONDS.replace(",", " , ") + ",,,,,,,,,\n",
        "".join(map(str.__add__, ['"",', "1,", "2,"], DIAMONDS.splitlines(keepends=True))),
    ],
    ids=["clean", "semicolons-and-capitals", "tabs-and-empty-rows", "title-and-spaces", "index"],
)
def test_a_file_reads_alike_however_it_was_saved(save, text):
    save(tabular.DIAMONDS, text)
    data = tabular.diamonds()
    assert data.response.tolist() == [1500, 7000]
    assert data.features.iloc[0].tolist() == [0.5, "Very Good", "E", "SI2", 61.5, 55, 5.1, 5.2, 3.1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            DIAMONDS.replace(",", ";").replace(".", ","),
            "'carat' must hold a number.*row 1 has '0,5'",
        ),
        (DIAMONDS.replace("7000", ""), "'price'.*row 2 has nothing"),
        (DIAMONDS.replace("Fair", "Poor"), "'cut' must hold one of Fair"),
        (DIAMONDS.replace("price", "cost"), "columns price"),
        (DIAMONDS.replace(",z", ",z,X"), "two columns named 'x'"),
        (DIAMONDS.splitlines()[0], "no rows"),
    ],
)
def test_a_faulty_file_is_refused_by_cause(save, text, message):
    save(tabular.DIAMONDS, text)
    with pytest.raises(MissingData, match=message):
        tabular.diamonds()


def test_sgemm_is_read_from_its_archive(save):
    file = save(tabular.SGEMM, "not an archive")
    with pytest.raises(MissingData, match="not a zip archive"):
        tabular.sgemm()
    header = "MWG,NWG,KWG,MDIMC,NDIMC,MDIMA,NDIMB,KWI,VWM,VWN,STRM,STRN,SA,SB," + ",".join(
        f"Run{number} (ms)" for number in range(1, 5)
    )
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("sgemm_product.csv", f"{header}\n{'8,' * 14}1,2,3,6\n")
    data = tabular.sgemm()
    assert data.features.shape == (1, 14) and data.response.tolist() == [3]


def test_original_households_lose_undeclared_incomes_and_every_other_form_of_income(save):
    rows = pd.DataFrame({"V0102": range(40), "UF": 11, "V0208": [None, *range(39)], "V4614": 1})
    rows["V4621"] = [*range(100, 138), None, 999_999_999_999]
    save(tabular.PNAD_ORIGINAL, rows.to_csv(index=False))
    data = tabular.pnad()
    assert not data.is_substitute and data.response.tolist() == list(range(100, 138))
    assert list(data.features) == ["uf", "v0208", "v0208 missing"]
    assert data.features["v0208 missing"].sum() == 1


def test_original_galaxies_are_used_and_missing_data_sets_are_named(save):
    with pytest.raises(MissingData, match=r"SGEMM.*Diamonds"):
        available_tasks()
    save(tabular.SDSS_ORIGINAL, "u-g,Redshift\n" + "1.5,0.25\n" * 99_999 + "1.6,0.5\n")
    with pytest.warns(UserWarning, match="leaves out a data set"):
        tasks = available_tasks()
    assert {name: (task.n_rows, task.is_substitute) for name, task in tasks.items()} == {
        "spectroscopic_10000": (10_000, False),
        "spectroscopic_100000": (100_000, False),
    }


def test_redshifts_beyond_one_are_refused(save):
    save(tabular.SDSS_ORIGINAL, "u-g,redshift\n1.5,0.25\n1.6,2.5\n")
    with pytest.raises(MissingData, match=r"must lie in \[0, 1\]"):
        available_tasks()


@pytest.mark.parametrize(
    ("name", "source", "shape", "n_test"),
    [
        ("diamonds", tabular.DIAMONDS, (48_940, 26), 5000),
        ("sgemm", tabular.SGEMM, (236_600, 14), 5000),
        ("spectroscopic_10000", tabular.SDSS_SUBSTITUTE[0], (9000, 18), 1000),
        ("pnad", tabular.PNAD_SUBSTITUTE, (71_840, 36), 5000),
    ],
)
def test_real_data_has_the_thesis_split_sizes_and_no_ties(name, source, shape, n_test):
    if not source.find_local():
        pytest.skip(f"{source.path} is not in SSTUDY_DATA")
    split = available_tasks()[name].split(np.random.default_rng(0))
    assert split.train_features.shape == shape and len(split.test_y) == n_test
    assert 0 < split.train_y.min() < split.train_y.max() < 1
    assert len(np.unique(split.test_y)) == n_test
