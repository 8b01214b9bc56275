"""Real Ray, with two nodes on this machine."""

import ipaddress
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from sapflow import Engine
from sapflow_protocols.cluster import connection
from sapflow_protocols.errors import InputError
from tests.engine.streams import random_events
from tests.protocols.cluster.answers import assert_same
from tests.protocols.cluster.two_nodes import kill, two_nodes

ray = pytest.importorskip("ray")

from sapflow_protocols.cluster.actors import sharded  # noqa: E402
from sapflow_protocols.cluster.tasks import ray_map  # noqa: E402

EVENTS = list(random_events(3, 3000, 150, classes=3, describe=0.1))
PLUGIN = """
class First:
    def predict(self, target):
        print("noise")

    def update(self, target, label):
        pass
"""


@pytest.fixture(scope="module")
def cluster():
    Engine().apply(EVENTS)  # compiles once, before the actors would each do so
    with two_nodes() as cluster, connection.connected(cluster.address):
        yield cluster


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.jsonl").write_text("\n".join(map(json.dumps, EVENTS)))
    return "log.jsonl"


def node_of(handle):
    return ray.get(handle.__ray_call__.remote(lambda self: ray.get_runtime_context().get_node_id()))


def test_a_killed_actor_is_rebuilt_and_no_answer_changes(cluster, capfd):
    engine, alone = Engine(), Engine()
    with sharded(engine) as actors:
        assert_same(engine.apply(EVENTS[:1500]), alone.apply(EVENTS[:1500]))
        assert len({node_of(handle) for handle in actors.handles.values()}) == 2
        survivor, victim = actors.handles[0], actors.handles[1]

        def stream():
            yield from EVENTS[1500:2000]
            kill(victim)
            yield from EVENTS[2000:]

        assert_same(engine.apply(stream()), alone.apply(EVENTS[1500:]), rebuilt=True)
        assert actors.handles[0] is survivor and actors.handles[1] is not victim
        assert len({node_of(handle) for handle in actors.handles.values()}) == 2
    assert not actors.handles
    assert not capfd.readouterr().out
    assert engine.summary()["vertex"]["mistakes"] == alone.summary()["vertex"]["mistakes"]


def test_replay_joins_a_cluster(cluster, run_sapflow, log, tmp_path):
    done = run_sapflow("replay", log, "--ray", cluster.address, "--trees", 3, "--json", "--out", "out.jsonl")
    assert (done.returncode, done.stderr) == (0, "")
    alone = Engine(trees=3)
    expected = [answer.to_dict() for answer in alone.apply(EVENTS)]
    assert list(map(json.loads, (tmp_path / "out.jsonl").read_text().splitlines())) == expected
    assert json.loads(done.stdout)["vertex"] == alone.summary()["vertex"]


def test_evaluate_runs_as_tasks(cluster, run_sapflow, tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    (tmp_path / "g.csv").write_text("source,target\n" + "".join(f"{v},{(v + 1) % 60}\n" for v in range(60)))
    (tmp_path / "l.csv").write_text("vertex,label\n" + "".join(f"{v},c{v // 20}\n" for v in range(60)))
    command = [
        "evaluate",
        "--graph",
        "g.csv",
        "--labels",
        "l.csv",
        "--runs",
        2,
        "--json",
        "--model",
        "shazoo",
    ]
    done = run_sapflow(*command, "--model", "mine:First", "--ray", cluster.address)
    assert (done.returncode, done.stderr) == (0, "")
    shared, alone = json.loads(done.stdout)["models"], json.loads(run_sapflow(*command).stdout)["models"]
    assert shared["mine:First"]["error"] == 1
    for figures in (shared["shazoo"], alone["shazoo"]):
        del figures["seconds_per_round"]
    assert shared["shazoo"] == alone["shazoo"]


def test_tasks_keep_their_order_survive_a_death_and_raise_their_own_errors(cluster, tmp_path):
    def square(number):
        if number == 3 and not (tmp_path / "died").exists():
            (tmp_path / "died").touch()
            os._exit(1)
        if number < 0:
            raise InputError("a plain message")
        return number**2

    assert list(ray_map(square, range(8))) == [number**2 for number in range(8)]
    assert (tmp_path / "died").exists()
    with pytest.raises(InputError, match=r"\Aa plain message\Z"):
        list(ray_map(square, [1, -1, 2]))


def test_an_error_leaves_the_driver_alive_while_other_tasks_end(cluster):
    """Cancelling the others would abort this process now and then, so the error is repeated."""
    for _ in range(300):
        with pytest.raises(ZeroDivisionError):
            list(ray_map(lambda number: 1 / number, [1, 0, 2]))


def test_tasks_far_behind_an_error_are_never_sent(cluster):
    tasks = iter(range(100))
    with pytest.raises(ZeroDivisionError):
        list(ray_map(lambda number: time.sleep(0.1 * number) or 1 / number, tasks))
    assert next(tasks) < 50


def test_a_slow_task_does_not_hold_back_those_after_it(cluster, tmp_path):
    def first_waits_for_last(number):
        (tmp_path / str(number)).touch()
        deadline = time.monotonic() + 60
        while number == 0 and not (tmp_path / "19").exists():
            assert time.monotonic() < deadline
            time.sleep(0.01)
        return number

    assert list(ray_map(first_waits_for_last, range(20))) == list(range(20))


def test_a_node_with_another_release_is_named(cluster, monkeypatch):
    driver, real = os.getpid(), connection.version
    monkeypatch.setattr(connection, "version", lambda name: "99" if os.getpid() == driver else real(name))
    with pytest.raises(InputError, match=r"node 127\.0\.0\.1 has sapflow .*this one has sapflow 99"):
        connection._check_nodes(ray, cluster.address)


def test_a_lost_node_s_forests_move_to_another(cluster):
    engine = Engine("shazoo")
    with sharded(engine) as actors:
        answers = engine.apply(EVENTS[:1500])
        cluster.remove_node(next(iter(cluster.worker_nodes)))
        answers += engine.apply(EVENTS[1500:])
        assert {node_of(handle) for handle in actors.handles.values()} == {cluster.head_node.node_id}
    assert_same(answers, Engine("shazoo").apply(EVENTS))


def test_local_stays_on_loopback_and_leaves_nothing_behind(tmp_path):
    import psutil  # Ray brings it

    command = [sys.executable, "-m", "sapflow_protocols", "replay", "-", "--out", "-", "--ray", "local"]
    karate = Path(__file__).parents[3] / "replay_logs" / "karate.jsonl"
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("RAY_")}
    with subprocess.Popen(command, env=environment, **pipes) as driver:
        driver.stdin.write(karate.read_bytes())
        driver.stdin.flush()
        first = driver.stdout.readline()
        family = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children(recursive=True)]
        commands = " ".join(word for process in family for word in process.cmdline())
        sockets = [found for process in family for found in process.net_connections()]
        driver.stdin.close()
        answers = [first, *driver.stdout]
    assert driver.returncode == 0
    assert commands.count("ray::Shard") == 2 and "dashboard.py" not in commands
    hosts = {ipaddress.ip_address(end.ip) for found in sockets for end in (found.laddr, found.raddr) if end}
    assert hosts and all((getattr(host, "ipv4_mapped", None) or host).is_loopback for host in hosts)
    _, alive = psutil.wait_procs(family[1:], timeout=10)
    assert not [process for process in alive if process.status() != psutil.STATUS_ZOMBIE]
    expected = Engine().apply(map(json.loads, karate.read_text().splitlines()))
    assert list(map(json.loads, answers)) == [answer.to_dict() for answer in expected]
