"""What the tests' own servers on loopback have in common."""

import contextlib
import socket
import time


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def wait_for_port(port):
    def listens():
        with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return True

    wait_until(listens)
