"""A slow message, and slow clients."""

import contextlib
import http.client
import socket
import time

from sapflow_protocols.live import limits
from tests.protocols.live.parts import json_lines, wait_until

LINK = {"op": "link", "edge": ["a", "b"]}
SLOW_WHILE_A_FILE_EXISTS = """
import os, time, sapflow
apply = sapflow.Engine.apply
def slowly(*given):
    while os.path.exists("hold"):
        sum(range(100_000)), time.sleep(0.02)
    return apply(*given)
sapflow.Engine.apply = slowly
"""
IMPATIENT = """
from sapflow_protocols.live import limits
limits.CLIENT_SECONDS, limits.MAX_UNSENT_BYTES = 2, 30 << 20
"""


def test_pings_health_and_metrics_go_on_while_a_message_outlasts_the_keepalive(
    serve, start_broker, connect, tmp_path
):
    broker, backlog = (
        start_broker("max_keepalive 10", "max_inflight_messages 0"),
        limits.MAX_QUEUED_MESSAGES + 20,
    )
    service = serve("--mqtt", broker.url, "--model", "vote", prelude=SLOW_WHILE_A_FILE_EXISTS)
    client = connect(broker, "sapflow/answers")
    (tmp_path / "hold").touch()
    for _ in range(backlog):
        client.paho.publish("sapflow/events", json_lines([LINK]), 1)
    client.send({"op": "predict", "vertex": "a"})
    while service.metrics()["sapflow_busy_seconds",] < 17:
        assert service.get("/healthz") == {"status": "ready"}
        assert service.get("/dashboard/status")["summary"]["events"] == 0
        time.sleep(0.5)
    (tmp_path / "hold").unlink()
    assert client.receive_json()[1]["vertex"] == "a"
    metrics = service.metrics()
    assert (metrics["sapflow_events_total",], metrics["sapflow_mqtt_connections_total",]) == (backlog + 1, 1)


def test_slow_clients_are_cut_off_and_idle_ones_are_not(serve, cleanup):
    service = serve("--model", "vote", prelude=IMPATIENT)

    def send(request):
        connection = socket.socket()
        cleanup(connection.close)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.settimeout(60)
        connection.connect(("127.0.0.1", service.port))
        connection.sendall(request)
        return connection

    def post(body, missing=0):
        return send(
            b"POST /events HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n%b"
            % (len(body) + missing, body)
        )

    def size_of_reply(connection):
        size = 0
        with contextlib.suppress(ConnectionError):
            while chunk := connection.recv(1 << 20):
                size += len(chunk)
        return size

    idle, half = (http.client.HTTPConnection("127.0.0.1", service.port) for _ in range(2))
    for connection in (idle, half):
        cleanup(connection.close)
        connection.request("GET", "/healthz")
        connection.getresponse().read()
    half.sock.sendall(b"GET /healthz HT")
    silent, headers, body = (
        send(b""),
        send(b"POST /events HTTP/1.1\r\nHo"),
        post(json_lines([LINK]), missing=1),
    )
    service.post([{"op": "update", "vertex": n, "label": f"{n:100}"} for n in range(200)])
    deaf = [post(json_lines([{"op": "predict", "vertex": "v"}] * 1000)) for _ in range(2)]
    wait_until(lambda: service.metrics()["sapflow_http_cut_off_total",] >= 5, 60)
    assert [size_of_reply(connection) for connection in (half.sock, silent, headers)] == [0, 0, 0]
    assert body.recv(99).startswith(b"HTTP/1.1 408")
    assert all(size_of_reply(connection) < 20_000_000 for connection in deaf)
    assert ("slowest to read" in service.log, "read nothing of its reply" in service.log) == (True, True)
    idle.request("GET", "/healthz")
    assert (idle.getresponse().status, service.summary()["graph"]["links"]) == (200, 0)
