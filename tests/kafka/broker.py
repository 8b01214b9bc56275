"""Apache Kafka's own broker on loopback, for the tests, the benchmarks and a first try.

python tests/kafka/broker.py          run one on port 9092 until Ctrl-C, in a store that is then deleted
python tests/kafka/broker.py --fetch  only have Maven fetch its jars
"""

import argparse
import contextlib
import fcntl
import hashlib
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

POM = Path(__file__).with_name("pom.xml")
JARS = POM.parents[2] / ".venv" / f"kafka-{hashlib.sha256(POM.read_bytes()).hexdigest()[:8]}"
_SETTINGS = {
    "process.roles": "broker,controller",
    "node.id": 1,
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "auto.create.topics.enable": "false",
    "offsets.topic.replication.factor": 1,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.replication.factor": 1,
    "transaction.state.log.min.isr": 1,
    "transaction.state.log.num.partitions": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "broker.session.timeout.ms": 3000,  # a broker that was killed cannot register again any sooner
    "broker.heartbeat.interval.ms": 500,
    "log.cleaner.enable": "false",
}


def what_is_missing():
    needed = ["java"] if JARS.exists() else ["java", "mvn"]
    if not all(map(shutil.which, needed)):
        return "Kafka's broker needs Java 17 and Maven (Debian: apt-get install default-jre-headless maven)"
    return None


def fetch():
    with POM.open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not JARS.exists():
            draft = JARS.with_suffix(".part")
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={draft}"]
            with tempfile.TemporaryDirectory() as markers:
                command = [
                    "mvn",
                    "--quiet",
                    "--batch-mode",
                    "-f",
                    POM,
                    f"-DmarkersDirectory={markers}",
                    *goal,
                ]
                subprocess.run(command, check=True)
            draft.rename(JARS)


class Kafka:
    """A broker, with its store and log in `folder`. `more` are further ports, by protocol.

    It is its own controller, unless its `process.roles` say that it joins the one at `controller_port`.
    """

    def __init__(self, folder, port, controller_port, more=None, settings=None, quick_start=True):
        fetch()
        self.port, self.address, self.controller_port = port, f"127.0.0.1:{port}", controller_port
        self.log, self._configuration = folder / "kafka.log", folder / "kafka.properties"
        self._java = ["java", "-Xmx1g", "-XX:+UseSerialGC", *["-XX:TieredStopAtLevel=1"] * quick_start]
        self._java += ["-cp", f"{JARS}/*"]
        ports = {"PLAINTEXT": port, **(more or {})}
        listeners = ",".join(f"{name}://127.0.0.1:{number}" for name, number in ports.items())
        settings = _SETTINGS | (settings or {})
        controller = f",CONTROLLER://127.0.0.1:{controller_port}" * (
            "controller" in settings["process.roles"]
        )
        settings |= {
            "listeners": listeners + controller,
            "advertised.listeners": listeners,
            "listener.security.protocol.map": ",".join(
                ["CONTROLLER:PLAINTEXT", *(f"{n}:{n}" for n in ports)]
            ),
            "controller.quorum.voters": f"1@127.0.0.1:{controller_port}",
            "log.dirs": folder / "kafka",
        }
        self._configuration.write_text("".join(f"{key}={value}\n" for key, value in settings.items()))
        formatting = ["format", "--cluster-id", "c2FwZmxvdy10ZXN0LWJyaw", "--config", self._configuration]
        assert self._run("kafka.tools.StorageTool", *formatting).wait() == 0, self.log.read_text()
        self.start()

    def _run(self, *arguments):
        with self.log.open("ab") as log:
            return subprocess.Popen([*self._java, *arguments], stdout=log, stderr=log)

    def start(self):
        self.process = self._run("kafka.Kafka", self._configuration)
        while True:
            assert self.process.poll() is None, self.log.read_text()[-3000:]
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.05)

    def kill(self):
        self.process.kill()
        self.process.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--fetch", action="store_true")
    parser.add_argument("--port", type=int, default=9092, help="the controller takes the next one")
    arguments = parser.parse_args()
    if missing := what_is_missing():
        sys.exit(missing)
    if arguments.fetch:
        return fetch()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(KeyboardInterrupt):
        kafka = Kafka(Path(folder), arguments.port, arguments.port + 1, quick_start=False)
        try:
            print(f"Kafka is at {kafka.address}. Ctrl-C stops it, and deletes its topics.", flush=True)
            kafka.process.wait()
        finally:
            kafka.kill()
    return None


if __name__ == "__main__":
    main()
