import pytest

from sstudy.store.address import parse_address
from support.studies import write_random_study


@pytest.mark.parametrize(
    ("rest", "password"),
    [
        ("me:p@ss/w#rd?@127.0.0.1/db", "p@ss/w#rd?"),
        ("me:p%40ss@127.0.0.1:5432/db?application_name=a@b", "p@ss"),
        ("127.0.0.1:5432/db?user=me@srv&password=se/cr@t", "se/cr@t"),
    ],
)
def test_a_password_is_read_whole_and_never_shown(rest, password):
    address = parse_address(f"postgresql://{rest}")
    assert address.database.connect_params["password"] == password
    assert address.shown.replace("me@", "") == "postgresql://127.0.0.1:5432/db"


@pytest.mark.parametrize("command", [["run", "study.py"], ["status", "--db", "undisturbed.db"]])
def test_a_url_in_the_wrong_place_is_quoted_without_its_password(project, command):
    write_random_study(project, 1)
    output = project.start(*command, "postgresql://me:s3cret@127.0.0.1/db").communicate()[0]
    assert "postgresql://me:***@127.0.0.1/db" in output and "s3cret" not in output
