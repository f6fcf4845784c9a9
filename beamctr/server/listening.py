"""Opens the port, loads the model, and answers requests until the process is told to stop."""

import ipaddress
import os
import signal
import socket

from beamctr.server.options import TOKEN_VARIABLE, Options
from schemas.errors import UserError
from schemas.files import storage

DRAIN_SECONDS = 25  # Kubernetes kills a process 30 seconds after SIGTERM.


def serve(folder: str, options: Options) -> None:
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    try:
        import uvicorn

        from beamctr.server.guard import Guard
        from beamctr.server.monitoring import Monitor
    except ImportError:
        raise UserError("the server needs the extra [serve]: pip install '.[serve]'") from None
    with _bound(options, bool(token)) as listener:
        from beamctr.server.routes import Routes

        routes = Routes(storage.absolute(folder), options, monitor := Monitor())
        if options.observe and not routes.versions.live.model.schema.remembers:
            raise UserError("--observe needs a model with counts or histories")
        config = uvicorn.Config(
            Guard(routes.app, options, token, monitor),
            ws="none",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=75,  # Longer than a load balancer keeps an idle connection.
            timeout_graceful_shutdown=DRAIN_SECONDS,
        )
        server = uvicorn.Server(config)
        # Uvicorn drains, and then passes the signal on to the handler that it found.
        signal.signal(signal.SIGTERM, lambda *_: setattr(server, "should_exit", True))
        listener.listen(config.backlog)
        host = f"[{options.host}]" if ":" in options.host else options.host
        address = f"http://{host}:{listener.getsockname()[1]}/v1/models/{options.name}"
        print(f"Serving version {routes.versions.live.number} at {address}", flush=True)
        server.run([listener])


def _bound(options: Options, has_token: bool) -> socket.socket:
    try:
        found = socket.getaddrinfo(options.host, options.port, type=socket.SOCK_STREAM)
        family, kind, protocol, _, address = min(found, key=lambda one: one[0])  # IPv4 first.
        if not (has_token or ipaddress.ip_address(address[0]).is_loopback):
            raise UserError(
                f"other machines can reach {options.host}, so set {TOKEN_VARIABLE} to a secret "
                "that clients send as their bearer token"
            )
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind(address)
    except (OSError, UnicodeError) as error:
        raise UserError(f"cannot listen on {options.host}:{options.port}: {error}") from None
    return listener
