"""Stands between an agent and a collector, or for a collector: notes uploads, and plays faults."""
import contextlib
import dataclasses
import http.server
import re
import select
import socket
import struct
import threading
import time
import urllib.parse
from http.client import HTTPConnection, HTTPException

import batches

POSTMARK = "Saccade-Delivery"


@dataclasses.dataclass
class Upload:
    time: float
    path: str
    headers: dict
    body: bytes
    certificate: dict
    status: int = None  # the collector's or the script's, whether or not the agent heard it

    def __post_init__(self):
        self.batch = batches.decode(self.body)
        self.id = self.batch.run_id.hex(), self.batch.sequence
        self.samples = len(self.batch.samples.stack)
        ranges = re.findall(r"dropped=(\w+):(\d+)-(\d+):(\w+)", self.headers[POSTMARK])
        self.drops = {(run, sequence): reason for run, first, last, reason in ranges
                      for sequence in range(int(first), int(last) + 1)}


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        body = self.rfile.read(length)
        if len(body) < length or self.path.endswith("/v1/poll"):
            return self.cut()
        certificate = self.server.tls and self.connection.getpeercert()
        upload = Upload(time.monotonic(), self.path, dict(self.headers), body, certificate)
        self.server.uploads.append(upload)
        fault = self.server.script(upload)
        if fault == "hang":
            self.rfile.read(1)
        if fault in ("hang", "cut"):
            return self.cut()
        if isinstance(fault, tuple):
            upload.status, headers, text = fault
        else:
            upload.status, headers, text = self.pass_on(upload, fault == "cut the body")
        if upload.status is None or fault == "lose the answer":
            return self.cut()
        self.send_response(upload.status)
        for name, value in {**headers, "Content-Length": len(text)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(text.encode())

    def do_CONNECT(self):
        """As a proxy, to its own collector and nowhere else."""
        self.server.tunnels.append(self.path)
        address = urllib.parse.urlsplit(self.server.collector)
        self.close_connection = True
        with socket.create_connection((address.hostname, address.port)) as onward:
            self.connection.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            other = {onward: self.connection, self.connection: onward}
            while data := (ready := select.select(other, [], [])[0][0]).recv(1 << 16):
                other[ready].sendall(data)

    def pass_on(self, upload, halfway):
        if not self.server.collector:
            return 200, {}, ""
        address = urllib.parse.urlsplit(self.server.collector).netloc
        headers = {name: value for name, value in upload.headers.items() if name != "Host"}
        with (contextlib.suppress(OSError, HTTPException),
              contextlib.closing(HTTPConnection(address, timeout=30)) as onward):
            onward.request("POST", "/v1/batches",
                           upload.body[:len(upload.body) // 2] if halfway else upload.body, headers)
            if not halfway:
                answer = onward.getresponse()
                wait = {name: value for name, value in answer.getheaders() if name == "Retry-After"}
                return answer.status, wait, answer.read().decode("ascii", "ignore")
        return None, {}, ""

    def cut(self):
        self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        self.close_connection = True

    def log_message(self, *arguments):
        pass


class Relay(http.server.ThreadingHTTPServer):
    """`script` takes an upload, and gives None, a fault's name, or (status, headers, text)."""

    def __init__(self, collector=None, host="127.0.0.1", tls=None):
        super().__init__((host, 0), Handler)
        self.collector, self.tls, self.uploads, self.tunnels = collector, tls, [], []
        self.script = lambda upload: None
        self.url = f"http{'s' if tls else ''}://{host}:{self.server_port}"

    def __enter__(self):
        batches.schema()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()

    def get_request(self):
        connection, address = super().get_request()
        return self.tls.wrap_socket(connection, True) if self.tls else connection, address

    def handle_error(self, request, address):
        """Agents are killed in mid-sentence."""

    def taken(self):
        """The batches that got a 200, in that order."""
        return {upload.id: upload for upload in list(self.uploads) if upload.status == 200}

    def drops(self):
        return {batch: reason for upload in list(self.uploads) if upload.status == 200
                for batch, reason in upload.drops.items()}

    def lost_samples(self):
        return sum(loss.count for upload in self.taken().values() for loss in upload.batch.losses
                   if loss.reason == "batch_dropped")


def away(upload):
    return 503, {}, ""
