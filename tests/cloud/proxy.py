"""An HTTP proxy in front of a stand-in, which fails the calls that a test chooses."""

import contextlib
import http.client
import http.server
import threading
from urllib.parse import unquote

DROP = "drop"  # The call takes effect, and the connection ends in the middle of its answer.


class Proxy:
    def __init__(self, target):
        self._target, self._one_at_a_time = target, threading.Lock()
        self.behave()
        methods = dict.fromkeys(
            ["do_GET", "do_HEAD", "do_PUT", "do_POST", "do_DELETE"], lambda h: self._serve(h)
        )
        quiet = {
            "protocol_version": "HTTP/1.1",
            "disable_nagle_algorithm": True,
            "log_message": lambda *_: None,
        }
        handler = type("Handler", (http.server.BaseHTTPRequestHandler,), methods | quiet)
        server = type("Server", (http.server.ThreadingHTTPServer,), {"request_queue_size": 128})
        self._server = server(("127.0.0.1", 0), handler)
        self.port = self._server.server_port
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def behave(self, fault=lambda call: None, changed=lambda call: None):
        """`fault` gives a call's status or DROP, and `changed` runs after each write or deletion.

        A call is its method and path, as one text.
        """
        with self._one_at_a_time:
            self._fault, self._changed, self.calls, self.bytes_sent = fault, changed, [], 0

    def close(self):
        self._server.shutdown()
        self._server.server_close()

    def _serve(self, handler):
        body = handler.rfile.read(int(handler.headers.get("Content-Length", 0)))
        call = f"{handler.command} {unquote(handler.path)} {handler.headers.get('Range', '')}"
        if "uploadType=multipart" in call:  # The name is in the body.
            call += body[:400].decode(errors="replace").partition('"name"')[2].partition("}")[0]
        with self._one_at_a_time:
            self.calls.append(call)
            fault = self._fault(call)
            status, headers, content = fault, [("Content-Length", "0")], b""
            if fault in (None, DROP):
                status, headers, content = self._forward(handler, body)
                if handler.command not in ("GET", "HEAD"):
                    self._changed(call)
            self.bytes_sent += len(content)
        handler.close_connection = fault == DROP
        if fault == DROP and len(content) < 2:
            return
        with contextlib.suppress(ConnectionError):
            handler.send_response_only(status)
            for header in headers:
                handler.send_header(*header)
            handler.end_headers()
            handler.wfile.write(content[: len(content) // 2] if fault == DROP else content)

    def _forward(self, handler, body):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self._target)) as target:
            sent = {name: value for name, value in handler.headers.items() if name != "Expect"}
            target.request(handler.command, handler.path, body, sent)
            answer = target.getresponse()
            content = answer.read()
        size = answer.getheader("Content-Length", 0) if handler.command == "HEAD" else len(content)
        own = "connection", "content-length", "transfer-encoding"
        headers = [one for one in answer.getheaders() if one[0].lower() not in own]
        return answer.status, [*headers, ("Content-Length", str(size))], content
