"""A proxy before the test's own MinIO that throttles, drops connections or goes dark on cue."""

import http.client
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

REFUSALS = ("AccessDenied", "InvalidObjectState")
SLOW_DOWN = b"<Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>"


class FlakyS3(ThreadingHTTPServer):
    """`script(method, path)` answers "throttle", "drop", "lose reply", "cut body", an error's code or None."""

    def __init__(self, upstream_port, script):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.upstream_port, self.script, self.url = upstream_port, script, f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *error):
        self.shutdown()
        super().__exit__(*error)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def forward(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = self.server.script(self.command, self.path)
        status, headers, reply = 503, [("Content-Length", str(len(SLOW_DOWN)))], SLOW_DOWN
        if fault in REFUSALS:
            reply = f"<Error><Code>{fault}</Code><Message>Refused.</Message></Error>".encode()
            status, headers = 403, [("Content-Length", str(len(reply)))]
        elif fault not in ("throttle", "drop"):
            upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port)
            upstream.request(self.command, self.path, body, dict(self.headers))
            response = upstream.getresponse()
            status, reply = response.status, response.read()
            headers = [item for item in response.getheaders() if item[0].lower() != "transfer-encoding"]
            headers += [] if response.getheader("Content-Length") else [("Content-Length", str(len(reply)))]
            upstream.close()
        self.close_connection = fault in ("drop", "lose reply", "cut body")
        if fault not in ("drop", "lose reply"):
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(reply[: len(reply) // 2] if fault == "cut body" else reply)

    do_GET = do_PUT = do_POST = do_HEAD = do_DELETE = forward
