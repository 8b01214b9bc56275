"""Real Ray, with two nodes on this machine."""

import ipaddress
import itertools
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from sapflow import Engine
from sapflow_protocols.cluster import connection
from sapflow_protocols.errors import InputError
from sapflow_protocols.journal.offline import replay_journal
from tests.engine.streams import random_events
from tests.engine.vertices.synthetic import payments
from tests.protocols.cluster.answers import assert_same
from tests.protocols.cluster.two_nodes import kill, two_nodes
from tests.protocols.journal import streams
from tests.protocols.live.hooks import is_gone
from tests.protocols.live.parts import Served, wait_until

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
NO_LOCAL_FORESTS = """
import sapflow.forests.committee
del sapflow.forests.committee.Committee._grow
"""
IMPATIENT = """
import sapflow_protocols.live.shards as shards
shards._BEAT_SECONDS, shards.SILENCES_TO_END = 0.2, 8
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


@pytest.fixture
def served(tmp_path):
    """Starts services on one state, one after another."""
    services = []

    def start(*flags, **settings):
        services.append(Served(tmp_path, *flags, **settings))
        return services[-1].start()

    yield start
    for service in services:
        service.kill()


def shard_processes():
    """Those of the connected cluster's living actors."""
    return {actor["Pid"] for actor in ray._private.state.actors().values() if actor["State"] == "ALIVE"}


def health(service):
    status, body = service.request("GET", "/healthz")
    return status, json.loads(body)["status"]


def node_of(handle):
    return ray.get(handle.__ray_call__.remote(lambda self: ray.get_runtime_context().get_node_id()))


def test_a_killed_actor_is_rebuilt_and_no_answer_changes(cluster, capfd):
    engine, alone = Engine(trees=8), Engine(trees=8)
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


def test_a_service_survives_the_deaths_of_its_actors_and_its_own(cluster, served):
    flags = ["--typed", "--keep-links", "4d", "--trees", 3, "--keep-journal", "--snapshot-every", 1500]
    on_ray = [*flags, "--ray", cluster.address]
    service = served(*on_ray, prelude=NO_LOCAL_FORESTS)
    events, answers = iter(payments(8, 120)[0]), []

    def send(count):
        answers.extend(service.post(itertools.islice(events, count))["answers"])
        wait_until(lambda: not service.metrics()["sapflow_retraining_running",])

    def reads():
        row = answers[-1]["vertex"]
        paths = ["/top?label=fraud&k=5", "/predictions?limit=9", f"/vertices/{row}"]
        paths += [f"/dashboard/case?vertex={row}&label=fraud", f"/dashboard/ask?vertex={row}", "/summary"]
        return [service.get(path) for path in paths]

    send(2000)
    first, second = shard_processes()
    os.kill(first, signal.SIGKILL)
    send(500)
    os.kill(second, signal.SIGSTOP)  # and no question follows
    try:
        wait_until(lambda: health(service) == (503, "waiting for a shard"))
    finally:
        os.kill(second, signal.SIGKILL)
    wait_until(lambda: health(service) == (503, "rebuilding a shard"))
    service.wait_until_ready()
    assert service.log.count("was lost") == 2
    send(500)
    before, shards = reads(), shard_processes()
    assert service.metrics()["sapflow_snapshots_total",] and before[-1]["vertex_retraining"]["runs"]
    service.kill()
    wait_until(lambda: not shard_processes() and all(map(is_gone, shards)))

    service = served(*on_ray, prelude=NO_LOCAL_FORESTS)
    streams.assert_same(reads(), before)
    send(800)
    again, before = [], reads()
    engine = replay_journal(service.state, {}, again.extend, pytest.fail)
    streams.assert_same(json.loads(json.dumps(streams.as_dicts(again))), answers)
    streams.assert_same(engine.summary(), before[-1])
    streams.assert_same(engine.top("fraud", 5), before[0])
    service.post([{"op": "watch", "label": "fraud", "above": 0.001}])
    assert service.get("/alerts")["alerts"] and service.get("/dashboard/status")["status"] == "ready"
    service.stop()
    wait_until(lambda: not shard_processes())
    assert "Traceback" not in service.log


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
    command += ["--trees", "2"]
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
    expected = Engine(trees=2).apply(map(json.loads, karate.read_text().splitlines()))
    assert list(map(json.loads, answers)) == [answer.to_dict() for answer in expected]


def test_a_service_that_loses_its_cluster_says_so_and_ends_with_its_state_whole(served):
    import psutil

    service = served("--ray", "local", "--trees", 1, prelude=IMPATIENT)
    service.post(EVENTS[:300])
    summary, family = service.summary(), psutil.Process(service.process.pid).children(recursive=True)
    agents = [process for process in family if process.name().endswith("Agent")]
    next(process for process in family if process.name() == "gcs_server").kill()
    wait_until(lambda: health(service) == (503, "waiting for the Ray cluster"))
    assert service.process.wait(60) == 2
    assert "the cluster is lost" in service.log.splitlines()[-1]
    for agent in agents:  # they would try for a minute to tell the head
        agent.kill()
    wait_until(lambda: all(is_gone(process.pid) for process in family), patience=30)
    service = served()
    streams.assert_same(service.summary(), summary)
    assert summary["events"] == 300 and "set-aside" not in service.log
