"""The echo server in examples/, as its clients see it."""
import contextlib
import os
import resource
import signal
import socket
import subprocess
import threading

import pytest
from conftest import BUILD

ECHO = BUILD / "examples" / "echo"
CONNECTIONS = 5000


@contextlib.contextmanager
def serving(caps):
    """Yields a function that connects. The server is stopped with those connections still open."""
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    env = {**os.environ, "WEFT_CAPS": str(caps)}
    with contextlib.ExitStack() as stack:
        server = stack.enter_context(subprocess.Popen([ECHO], env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        stack.callback(server.kill)
        address = ("127.0.0.1", int(server.stdout.readline().split(b":")[1]))
        yield lambda: stack.enter_context(socket.create_connection(address, timeout=60))
        server.send_signal(signal.SIGTERM)
        assert server.communicate(timeout=60) == (b"", b"")
        assert server.returncode == 0


def receive(client, size):
    with client.makefile("rb") as stream:
        return stream.read(size)


@pytest.mark.parametrize("caps", [1, 4])
def test_five_thousand_connections_at_once(caps):
    with serving(caps) as connect:
        clients = [connect() for _ in range(CONNECTIONS)]
        for turn in range(2):
            messages = [f"turn {turn} of client {number}".encode() for number in range(CONNECTIONS)]
            for client, message in zip(clients, messages):
                client.sendall(message)
            assert [receive(client, len(message)) for client, message in zip(clients, messages)] == messages
        for client in clients[::2]:
            client.shutdown(socket.SHUT_WR)
        assert all(client.recv(1) == b"" for client in clients[::2])


def test_stream_larger_than_the_buffers():
    data = bytes(range(251)) * 40000
    with serving(2) as connect:
        client = connect()
        sender = threading.Thread(target=client.sendall, args=[data])
        sender.start()
        assert receive(client, len(data)) == data
        sender.join()


def test_bad_port_is_refused():
    result = subprocess.run([ECHO, "70000"], capture_output=True, text=True, timeout=60)
    assert result.returncode == 2 and "0 to 65535" in result.stderr
