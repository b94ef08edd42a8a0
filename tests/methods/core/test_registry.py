import functools
import os
import subprocess
import sys
from unittest import mock

import pytest

import sstudy_methods as sm
from sstudy_methods import catalogue, registry


@pytest.fixture(autouse=True)
def scratch_registry():
    sm.available()
    with mock.patch.dict(registry.methods()):
        yield


def sign_test(x, y):
    """Count the signs.

    More text.
    """


def test_a_registered_method_is_found_with_its_needs():
    sm.register("signs", functools.partial(sign_test), kind="two-sample", device="cuda")
    method = sm.describe("signs")
    assert (sm.get("signs").func, method.gpus, method.summary) == (sign_test, 1, "Count the signs.")
    assert method in sm.available("two-sample")
    assert method not in sm.available("density")


def test_a_name_is_taken_over_only_on_request():
    sm.register("signs", sign_test, kind="two-sample")
    sm.register("signs", sign_test, kind="two-sample")
    with pytest.raises(ValueError, match="replace=True"):
        sm.register("signs", max, kind="two-sample")
    sm.register("signs", max, kind="two-sample", replace=True)
    assert sm.get("signs") is max


def test_no_bundled_name_can_be_taken_over():
    for method in sm.available():
        with pytest.raises(ValueError, match="is a bundled method"):
            sm.register(method.name, max, kind=method.kind, replace=True)


def test_a_study_finds_methods_by_name(project):
    project.write(
        "study.py",
        """
        import sstudy, sstudy_methods as sm
        sm.available()
        sm.register("mine", sm.welch, kind="two-sample")

        @sstudy.study(grid={"method": ["energy", "mine"]}, replications=2)
        def study(method, rng):
            return {"pvalue": sm.get(method)(*rng.normal(size=(2, 20))).pvalue}
        """,
    )
    assert "4 of 4 replications done" in project.sstudy("run", "study.py")


def test_mistakes_are_named():
    with pytest.raises(KeyError, match="Did you mean 'gcit'"):
        sm.get("gcitt")
    with pytest.raises(ValueError, match="kind must be one of"):
        sm.register("signs", sign_test, kind="paired")
    with pytest.raises(ValueError, match="kind must be one of"):
        sm.available("paired")
    with pytest.raises(TypeError, match="function or a class"):
        sm.register("signs", "sign_test", kind="two-sample")
    with pytest.raises(AttributeError, match="nothing"):
        sm.published.nothing  # noqa: B018


def test_every_bundled_method_has_a_summary():
    assert [method.name for method in sm.available() if not method.summary] == []


def test_every_exported_name_resolves():
    for package in (sm, sm.published):
        assert all(getattr(package, name) is not None for name in dir(package))
    assert sm.get("published.gcit") is sm.published.gcit


def test_plug_ins_are_loaded_and_a_broken_one_only_warns(tmp_path):
    info = tmp_path / "extras-1.0.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: extras\nVersion: 1.0\n")
    (info / "entry_points.txt").write_text(
        f"[{catalogue.ENTRY_POINT_GROUP}]\nbroken = no_such_module\nsound = extra_methods\n"
    )
    (tmp_path / "extra_methods.py").write_text(
        "import sstudy_methods as sm\nsm.register('largest', max, kind='two-sample')\n"
    )
    done = subprocess.run(
        [sys.executable, "-c", "import sstudy_methods as sm; print(sm.get('largest')(1, 2))"],
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])},
        capture_output=True,
        text=True,
    )
    assert done.stdout == "2\n"
    assert "Could not load the plug-in 'broken'" in done.stderr
