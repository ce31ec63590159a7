"""A scripted OpenAI-compatible server on the loopback address."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Raw:
    """A reply as it goes over the wire. It waits `delay` seconds first, and `drip` seconds before each byte."""

    body: str = ""
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0
    drip: float = 0
    hang_up: bool = False


def completion(content, tokens=100, **how):
    usage = {"usage": {"total_tokens": tokens}} if tokens else {}
    return Raw(json.dumps({"choices": [{"message": {"role": "assistant", "content": content}}], **usage}), **how)


def rate_limited(wait="0"):
    return Raw('{"error": {"message": "Slow down"}}', 429, {"Retry-After": wait})


class ModelServer(ThreadingHTTPServer):
    """Gives the replies in turn, then the last one for ever.

    A reply is the model's text, a dict (its answer in JSON), a Raw, or a function from the request to one of those.
    `listener` is a socket to serve in place of a new one, such as one from another network namespace.
    """

    def __init__(self, *replies, listener=None):
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=listener is None)
        if listener:
            self.socket.close()
            self.socket, self.server_port = listener, listener.getsockname()[1]
        self.replies, self.requests, self.headers, self.paths = replies, [], [], []
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.options = ["--model-url", self.url, "--model", "scripted"]
        self.lock, self.closing = threading.Lock(), threading.Event()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def said(self, number=-1):
        """All the text of one request."""
        return "\n".join(message["content"] for message in self.requests[number]["messages"])


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, request = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            reply = server.replies[min(len(server.requests), len(server.replies) - 1)]
            server.requests.append(request)
            server.headers.append(self.headers)
            server.paths.append(self.path)
        reply = reply(request) if callable(reply) else reply
        if not isinstance(reply, Raw):
            reply = completion(reply if isinstance(reply, str) else json.dumps(reply))
        if not (reply.hang_up or server.closing.wait(reply.delay)):
            try:
                self._send(reply)
            except ConnectionError:
                return  # the client gave up

    def _send(self, reply):
        body = reply.body.encode()
        self.send_response(reply.status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(body), **reply.headers}.items():
            self.send_header(name, value)
        self.end_headers()
        for piece in [bytes([byte]) for byte in body] if reply.drip else [body]:
            if self.server.closing.wait(reply.drip):
                return
            self.wfile.write(piece)

    def log_message(self, *_):
        pass
