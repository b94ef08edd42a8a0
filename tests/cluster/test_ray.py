import signal
import time
from contextlib import suppress

import pytest

import sstudy
from support.project import SSTUDY, assert_identical, wait_until
from support.ray_nodes import HIDING, RayNodes
from support.requirements import free_port, require_loopback_only
from support.studies import plain_loop, stored, write_script

pytestmark = [
    pytest.mark.filterwarnings("ignore::sstudy.SstudyWarning"),
    pytest.mark.xdist_group("ray"),
]

STUDY = """
import os, time
import sstudy
from models.noise import draw

@sstudy.study(
    grid={"kind": ["cpu", "gpu"], "n": [1, 2]},
    replications=REPLICATIONS,
    gpus=lambda kind: 0.5 * (kind == "gpu"),
    gpus_optional=True,
    volatile=["node", "worker", "given", "visible"],
)
def mixed(kind, n, rng, device):
    import late

    node = os.environ.get("NODE")
    time.sleep(0.05 * bool(node))
    place = {"node": node, "worker": os.getpid(), "visible": os.environ.get("CUDA_VISIBLE_DEVICES")}
    return {"x": draw(n, rng) + late.ONE, "given": device, **place}
"""
EXACT = ["kind", "n", "replication", "x"]


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    with RayNodes(hidden=tmp_path_factory.getbasetemp()) as nodes:
        nodes.add("gpu", cpus=3, gpus=1)
        yield nodes


@pytest.fixture
def run(project, nodes):
    project.environment |= nodes.environment
    return "run", "study.py", "--ray", nodes.address


def write_study(project, replications):
    project.write("models/__init__.py", "")
    project.write("models/noise.py", "def draw(n, rng):\n    return rng.normal(size=n).sum()")
    project.write("late.py", "ONE = 1")
    project.write("study.py", STUDY.replace("REPLICATIONS", str(replications)))
    project.sstudy("run", "study.py", "--db", "local.db", "--workers", 1)
    return project.frame(project.folder / "local.db")[EXACT]


def has_rows_from(project, node):
    time.sleep(0.3)
    with suppress(sstudy.StoreError):
        return node in set(project.frame().get("node", ()))


def test_cpu_and_gpu_configurations_fill_a_node_side_by_side(project, run):
    expected = write_study(project, 100)
    project.sstudy(*run)
    frame = project.frame()
    assert_identical(frame[EXACT], expected)
    on_gpu, on_cpu = frame[frame["kind"] == "gpu"], frame[frame["kind"] == "cpu"]
    assert set(on_gpu["given"]) == {"cuda:0"} and set(on_gpu["visible"]) == {"0"}
    assert set(on_cpu["given"]) == {"cpu"}
    assert on_gpu["worker"].nunique() == 2 and 3 <= frame["worker"].nunique() <= 5


def test_nodes_come_and_go_and_the_runner_is_killed(project, run, nodes, servers):
    project.db = servers("postgresql").new_database()
    expected = write_study(project, 5000)
    runner = project.start(*run)
    wait_until(lambda: has_rows_from(project, "gpu"))
    nodes.add("late", cpus=1)
    wait_until(lambda: has_rows_from(project, "late"))
    nodes.kill("late")
    wait_until(lambda: project.status()["claimed"] and runner.poll() is None)
    runner.kill()
    project.edit("study.py", "0.05 *", "0 *")
    project.sstudy(*run, "--on-change", "keep")
    assert_identical(project.frame()[EXACT], expected)
    assert project.status()["failed"] == 0


def test_work_on_a_node_that_dies_is_redone_in_the_same_run(project, run, nodes):
    project.write(
        "study.py",
        """
        import os, time, sstudy

        @sstudy.study(grid={"n": [1]}, replications=60)
        def stuck(n, rng):
            if os.environ["NODE"] == "doomed":
                print("stuck here", flush=True)
                time.sleep(600)
            time.sleep(0.3)
            return {"x": rng.random()}
        """,
    )
    nodes.add("doomed", cpus=1)
    runner = project.start(*run)
    while "stuck here" not in runner.stdout.readline():
        assert runner.poll() is None
    nodes.kill("doomed")
    assert "60 of 60 replications done" in project.finish(runner)


def test_crashes_and_timeouts_are_recorded_as_they_are_locally(project, run):
    project.write(
        "study.py",
        """
        import ctypes, time, sstudy

        @sstudy.study(grid={"n": [1]}, replications=2000, timeout=2)
        def unlucky(n, rng):
            mishaps = [lambda: 1 / 0, lambda: ctypes.string_at(0), lambda: time.sleep(600)]
            if (x := rng.integers(1000)) < 3:
                mishaps[x]()
            return {"x": x}
        """,
    )
    project.sstudy("run", "study.py", "--db", "local.db", expect=1)
    project.sstudy(*run, expect=1)
    local, remote = sstudy.load(project.folder / "local.db"), sstudy.load(project.db)
    assert set(local.failures()["failure_kind"]) == {"exception", "crash", "timeout"}
    assert_identical(*(r.failures().drop(columns="traceback") for r in (remote, local)))
    assert_identical(remote.frame(), local.frame())


def test_workers_get_the_variables_that_the_study_names_and_no_others(project, run):
    project.environment |= {"SIGMA": "2", "SHIFT": "3", "TOKEN": "t", "PGPASSWORD": "p"}
    project.write(
        "study.py",
        """
        import os, sstudy

        NAME, TOKEN = "SHIFT", os.environ["TOKEN"]

        def shift():
            return os.getenv(NAME)

        @sstudy.study(grid={"n": [1]}, replications=1)
        def settings(n):
            secrets = os.environ.get("PGPASSWORD") or os.environ.get("token".upper())
            return {"seen": f"{os.environ.get('SIGMA', 1)} {shift()} {secrets}"}
        """,
    )
    assert "seen='2 3 None' on a worker, but seen='2 3 t'" in project.sstudy(*run, expect=1)
    project.sstudy(*run, "--no-check")
    assert project.frame()["seen"].tolist() == ["2 3 None"]


def test_a_patch_travels_a_leak_is_isolated_and_a_setting_stops_the_run(project, run):
    top = "np.std = functools.partial(np.std, ddof=1)\nDATA = np.arange(10_000.0)"
    write_script(project, top, "rng.shuffle(DATA)", "np.std(DATA[:5])", replications=20)
    assert "probably constant DATA" in project.sstudy(*run)
    assert stored(project) == plain_loop(project)
    write_script(project, "np.set_printoptions(3)", x="len(str(rng.random(1)))")
    assert "in your own process" in project.sstudy(*run, "--on-change", "redo", expect=1)
    assert project.n_stored() == 0


def test_a_nodes_workers_share_one_file_of_large_arrays(project, run):
    top = "np.save('a.npy', np.arange(1e6))\n"
    top += "A, B = np.load('a.npy', mmap_mode='r')[9:], np.ones(10**6)"
    body = """
        time.sleep(0.1)
        assert A[0] + B[0] == 10
        address = B.ctypes.data
        maps = [line.split() for line in open("/proc/self/maps")]
        inode = next(m[4] for m in maps if int(m[0].split("-")[1], 16) > address)
        """
    write_script(
        project,
        top,
        body,
        "inode, 'by': os.getpid()",
        replications=60,
        options="volatile=['x', 'by']",
    )
    project.sstudy(*run)
    frame = project.frame()
    assert frame["by"].nunique() > 1 and frame["x"].nunique() == 1 and frame["x"][0] != "0"


def test_steps_in_blocks_run_once_and_give_the_local_rows(project, run):
    project.write(
        "study.py",
        """
        import os, time, sstudy

        def data(n, size, rng):
            time.sleep(0.02)
            return rng.normal(size=(size, n)), time.time_ns()

        @sstudy.study(grid={"n": [2, 3], "m": [1, 2, 3]}, replications=300, block=10, steps=data,
                      volatile="made")
        def s(data, m, size):
            return {"x": m * data[0].sum(axis=1), "made": [data[1]] * size}
        """,
    )
    project.sstudy("run", "study.py", "--db", "local.db")
    project.sstudy(*run)
    frame, local = project.frame(), project.frame(project.folder / "local.db")
    assert frame["x"].equals(local["x"]) and frame["made"].nunique() == 60


def test_a_relative_path_on_a_shared_disk_starts_at_the_runners_folder(project, run, nodes):
    (nodes.folder / "data.txt").write_text("7")
    study = project.write(
        "study.py",
        """
        import pathlib, sstudy

        @sstudy.study(grid={"n": [1]}, replications=1)
        def reading(n):
            return {"x": int(pathlib.Path("data.txt").read_text())}
        """,
    )
    program = ["env", f"--chdir={nodes.folder}", *SSTUDY]
    project.sstudy("run", study, "--ray", nodes.address, program=program)
    assert project.frame()["x"].tolist() == [7]


def test_a_node_with_another_copy_of_a_data_file_stops_the_run(project, run, nodes):
    data = project.write("data.txt", "7")
    stale = nodes.disk_of("gpu", data)
    stale.parent.mkdir()
    stale.write_text("6")
    project.write(
        "study.py",
        """
        import pathlib, sstudy

        DATA = pathlib.Path(__file__).with_name("data.txt")

        @sstudy.study(grid={"n": [1]}, replications=1, depends_on=DATA)
        def reading(n):
            return {"x": int(DATA.read_text())}
        """,
    )
    assert f"other contents than the runner did in {data}" in project.sstudy(*run, expect=1)
    assert project.n_stored() == 0
    stale.write_text("7")
    project.sstudy(*run)
    assert project.frame()["x"].tolist() == [7]


def test_ctrl_c_saves_what_the_actors_have_finished(project, run):
    write_study(project, 1000)
    runner = project.start(*run)
    wait_until(lambda: has_rows_from(project, "gpu"))
    began = time.monotonic()
    runner.send_signal(signal.SIGINT)
    assert "run again to resume" in project.finish(runner, expect=130)
    assert time.monotonic() - began < 5
    assert project.status()["claimed"] == 0


def test_a_demand_that_no_node_can_meet_is_named(project, nodes):
    project.environment |= nodes.environment
    script = f"""
        import sstudy

        @sstudy.study(grid={{"n": [0, 8]}}, replications=5, gpus=lambda n: n)
        def greedy(n):
            return {{}}

        greedy.run(ray="{nodes.address}")
        """
    output = project.python(project.write("script.py", script), expect=1)
    assert "WorkerError: No node can run a replication with gpus=8" in output
    assert project.status()["done"] == 5


def test_a_runner_outside_the_cluster_or_without_its_token_is_told_so(project, run, nodes):
    write_study(project, 1)
    elsewhere = [*HIDING, nodes.folder, *SSTUDY]
    assert "not one of its nodes" in project.sstudy(*run, program=elsewhere, expect=1)
    project.environment["RAY_AUTH_TOKEN"] = "wrong"
    assert "token is missing or incorrect" in project.sstudy(*run, expect=1)


def test_a_wrong_address_is_refused_and_no_cluster_is_started(project):
    require_loopback_only("Ray")
    write_study(project, 1)
    for address, cause in ((f"127.0.0.1:{free_port()}", "refused"), ("local", "never starts")):
        assert cause in project.sstudy("run", "study.py", "--ray", address, expect=1)
    assert not project.processes()
