import dataclasses
import hashlib
import http.server
import threading

import pytest

from sstudy_studies.datasets import MissingData, Source

CONTENT = b"a,b\n1,2\n"
CHECKSUM = "sha256:" + hashlib.sha256(CONTENT).hexdigest()


@pytest.fixture
def server():
    class Publisher(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.server.requests.append(self.path)
            self.send_response(200 if self.path == "/toy.csv" else 404)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(CONTENT)

        def log_message(self, *args):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def source(server, tmp_path, monkeypatch):
    monkeypatch.delenv("SSTUDY_DATA", raising=False)
    monkeypatch.setenv("SSTUDY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return Source(
        title="Toy",
        path="toy/toy.csv",
        url=f"http://127.0.0.1:{server.server_port}/toy.csv",
        checksum=CHECKSUM,
        alternatives=("other.csv",),
    )


def test_downloads_once_into_the_cache(source, server, tmp_path):
    assert source.locate() == tmp_path / "cache/toy/toy.csv"
    assert source.locate().read_bytes() == CONTENT
    assert source.fingerprint() == CHECKSUM
    assert server.requests == ["/toy.csv"]


def test_a_damaged_cached_file_is_downloaded_again(source):
    source.locate().write_bytes(b"damaged")
    assert source.locate().read_bytes() == CONTENT


def test_a_download_with_the_wrong_checksum_is_not_kept(source, tmp_path):
    with pytest.raises(MissingData, match="does not match"):
        dataclasses.replace(source, checksum="sha256:" + "0" * 64).locate()
    assert not list((tmp_path / "cache/toy").iterdir())


def test_a_failed_download_says_how_to_get_the_file(source):
    with pytest.raises(MissingData, match=r"404.*Download http.*toy/toy\.csv.*SSTUDY_DATA"):
        dataclasses.replace(source, url=source.url + ".gone").locate()


def test_nothing_is_downloaded_without_a_checksum(source, server):
    with pytest.raises(MissingData, match="Ask the publisher"):
        dataclasses.replace(source, checksum=None, advice="Ask the publisher.").locate()
    assert not server.requests


def test_the_data_folder_replaces_the_download(source, server, tmp_path, monkeypatch):
    monkeypatch.setenv("SSTUDY_DATA", str(tmp_path))
    with pytest.raises(MissingData, match="is not in SSTUDY_DATA"):
        source.locate()

    (tmp_path / "other.csv").write_bytes(b"other")
    assert source.locate() == tmp_path / "other.csv"
    assert source.fingerprint() != CHECKSUM

    (tmp_path / "other.csv").write_bytes(CONTENT)
    assert source.fingerprint() == CHECKSUM

    (tmp_path / "toy").mkdir()
    (tmp_path / "toy/toy.csv").touch()
    assert source.locate() == tmp_path / "toy/toy.csv"
    assert not server.requests
