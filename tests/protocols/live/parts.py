"""Real parts for tests and benchmarks: a broker, a service and an MQTT client, on free loopback ports."""

import contextlib
import http.client
import json
import os
import queue
import secrets
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from urllib.parse import urlsplit

import paho.mqtt.client as paho
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties, VariableByteIntegers
from prometheus_client.parser import text_string_to_metric_families

MOSQUITTO = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin:/usr/local/sbin")
PATIENCE = 300  # a first start compiles the engine
SAPFLOW = [sys.executable, "-m", "sapflow_protocols"]


def free_port():
    """Below the ports that the system hands out, so that it stays free while its broker is down."""
    while True:
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port := 20_000 + secrets.randbelow(10_000)))
            return port


def wait_until(condition, patience=PATIENCE, pause=0.03):
    deadline = time.monotonic() + patience
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return result


def json_lines(events):
    return "".join(json.dumps(event) + "\n" for event in events).encode()


class Mosquitto:
    """A broker that forgets all it holds when it is killed."""

    def __init__(self, folder, *lines, anonymous=True, bare=False):
        self.port = free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        self._configuration = folder / f"mosquitto-{self.port}.conf"
        settings = [f"listener {self.port} 127.0.0.1", *lines]
        if not bare:
            settings += [
                f"allow_anonymous {str(anonymous).lower()}",
                "max_queued_messages 0",
                "set_tcp_nodelay true",
            ]
        if os.geteuid() == 0:  # it would turn into a user who cannot read the test's files
            settings.append("user root")
        self._configuration.write_text("\n".join(settings) + "\n")
        self.start()

    def start(self):
        self.process = subprocess.Popen([MOSQUITTO, "-c", self._configuration], stderr=subprocess.DEVNULL)
        wait_until(self._listens)

    def _listens(self):
        assert self.process.poll() is None, "mosquitto did not start"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def kill(self):
        self.process.kill()
        self.process.wait()


class Relay:
    """Stands before a broker, to make it behave as other brokers do.

    `inward` and `outward` get each packet's first byte and body. They return the body to pass on, or None to
    hang up, or a list of packets with which to answer in the broker's place.
    """

    def __init__(self, broker, inward=lambda kind, body: body, outward=lambda kind, body: body):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, args=(broker.port, inward, outward), daemon=True).start()

    def _accept(self, port, inward, outward):
        with contextlib.suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for ends in ((near, far, inward), (far, near, outward)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=ends, daemon=True).start()

    @staticmethod
    def read_packet(stream):
        kind, digits = stream.read(1)[0], [stream.read(1)[0]]
        while digits[-1] & 128:
            digits.append(stream.read(1)[0])
        return kind, stream.read(sum((d & 127) << 7 * n for n, d in enumerate(digits)))

    def _pass_on(self, source, target, alter):
        with contextlib.suppress(OSError, IndexError), source, source.makefile("rb") as stream:
            try:
                while True:
                    kind, body = self.read_packet(stream)
                    body = alter(kind, body)
                    if body is None:
                        break
                    if isinstance(body, list):
                        source.sendall(b"".join(body))
                    else:
                        target.sendall(bytes([kind]) + VariableByteIntegers.encode(len(body)) + body)
            finally:
                target.shutdown(socket.SHUT_RDWR)
                source.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()


class Served:
    """`sapflow serve` in a process of its own, after any `prelude`, with its state and log in `folder`."""

    def __init__(self, folder, *flags, environment=None, state="state", prelude=None):
        self.folder, self.state = folder, folder / state
        main = "from sapflow_protocols.cli.main import main; main()"
        self._program = [sys.executable, "-c", f"{prelude}\n{main}"] if prelude else SAPFLOW
        self.flags = [str(flag) for flag in flags]
        self._environment = os.environ | (environment or {})
        token = self._environment.get("SAPFLOW_TOKEN")
        self._headers = {"Authorization": f"Bearer {token}"} if token else {}
        self._log = folder / f"{state}.log"
        self.process = None

    def launch(self):
        command = [*self._program, "serve", "--state", self.state, "--http", "0", "--json", *self.flags]
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                command, cwd=self.folder, env=self._environment, stdout=subprocess.PIPE, stderr=log
            )

    def start(self, ready=True):
        self.launch()
        with self.process.stdout as output:
            assert select.select([output], [], [], PATIENCE)[0], self.log
            line = output.readline()
        assert line, self.log
        self.url = json.loads(line)["http"]
        self.port = urlsplit(self.url).port
        if ready:
            self.wait_until_ready()
        return self

    def wait_until_ready(self):
        wait_until(lambda: self.request("GET", "/healthz")[0] == 200)

    @property
    def log(self):
        return self._log.read_text()

    def request(self, method, path, body=None, headers=None):
        """The status and the body."""
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, PATIENCE)) as connection:
            connection.request(method, path, body, self._headers | (headers or {}))
            response = connection.getresponse()
            return response.status, response.read()

    def get(self, path):
        status, body = self.request("GET", path)
        assert status == 200, body
        return json.loads(body)

    def post(self, events):
        status, body = self.request("POST", "/events", json_lines(events))
        assert status == 200, body
        return json.loads(body)

    def summary(self):
        return self.get("/summary")

    def metrics(self):
        families = text_string_to_metric_families(self.request("GET", "/metrics")[1].decode())
        return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(PATIENCE) == 0, self.log

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()


class Client:
    """A plain paho client, which shares no code with the service's."""

    def __init__(self, broker, *topics):
        self.inbox = queue.Queue()
        self.paho = paho.Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5)
        self.paho.on_message = lambda client, user, message: self.inbox.put(message)
        self.paho.on_subscribe = lambda *details: self.inbox.put("subscribed")
        self.paho.connect("127.0.0.1", broker.port)
        self.paho.socket().setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.paho.loop_start()
        for topic in topics:
            self.paho.subscribe(topic, qos=1)
            assert self.receive() == "subscribed"

    def send(self, payload, topic="sapflow/events", retain=False, **properties):
        fields = Properties(PacketTypes.PUBLISH)
        for name, value in properties.items():
            setattr(fields, name, value)
        payload = payload if isinstance(payload, bytes) else json.dumps(payload)
        self.paho.publish(topic, payload, 1, retain, fields).wait_for_publish(PATIENCE)

    def receive(self):
        return self.inbox.get(timeout=60)

    def receive_json(self):
        message = self.receive()
        return message.topic, json.loads(message.payload)

    def close(self):
        self.paho.disconnect()
        self.paho.loop_stop()
