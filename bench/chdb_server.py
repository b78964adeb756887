"""As much of ClickHouse's HTTP interface as the collector uses, on loopback, over chDB.

chDB is the current engine without a listener. Usage: chdb_server.py LIBRARY FOLDER PORT
"""
import contextlib
import ctypes
import re
import sys
import threading
import urllib.parse
from collections import defaultdict
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

HANDLE, SIZE, BYTES = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_char_p
SIGNATURES = {
    "connect": (ctypes.POINTER(HANDLE), [ctypes.c_int, ctypes.POINTER(BYTES)]),
    "query_n": (HANDLE, [HANDLE, BYTES, SIZE, BYTES, SIZE]),
    "stream_insert": (HANDLE, [HANDLE, BYTES, BYTES]),
    "stream_insert_error": (BYTES, [HANDLE]),
    "stream_append": (ctypes.c_int, [HANDLE, BYTES, SIZE]),
    "stream_done": (HANDLE, [HANDLE]),
    "destroy_insert_stream": (None, [HANDLE]),
    "result_error": (BYTES, [HANDLE]),
    "result_buffer": (HANDLE, [HANDLE]),
    "result_length": (SIZE, [HANDLE]),
    "destroy_query_result": (None, [HANDLE]),
    "set_signal_handlers_enabled": (None, [ctypes.c_int]),
}
ONLY_FOR_HTTP = {"query", "wait_end_of_query", "default_format"}

Settings = tuple[tuple[str, str], ...]


class Refused(Exception):
    pass


class Engine:
    def __init__(self, library: str, folder: str) -> None:
        self.c, self.folder = ctypes.CDLL(library), folder
        for name, (result, arguments) in SIGNATURES.items():
            function = getattr(self.c, f"chdb_{name}")
            function.restype, function.argtypes = result, arguments
        self.c.chdb_set_signal_handlers_enabled(0)
        self.lock = threading.Lock()
        self.idle: dict[Settings, list[int]] = defaultdict(list)

    def connect(self) -> int:
        words = (BYTES * 2)(b"clickhouse", f"--path={self.folder}".encode())
        connection = self.c.chdb_connect(2, words)
        if not connection:
            raise Refused("cannot open chDB")
        return int(connection[0])

    @contextlib.contextmanager
    def session(self, settings: Settings) -> Iterator[int]:
        """Settings stick to a connection, so each is used again only for the same ones."""
        with self.lock:
            is_new = not self.idle[settings]
            connection = self.connect() if is_new else self.idle[settings].pop()
        for name, value in settings if is_new else ():
            self.query(connection,
                       (f"USE {value}" if name == "database" else f"SET {name} = {value}").encode())
        try:
            yield connection
        finally:
            with self.lock:
                self.idle[settings].append(connection)

    def take(self, result: int) -> bytes:
        try:
            if error := self.c.chdb_result_error(result):
                raise Refused(error.decode(errors="replace"))
            return ctypes.string_at(self.c.chdb_result_buffer(result),
                                    self.c.chdb_result_length(result))
        finally:
            self.c.chdb_destroy_query_result(result)

    def query(self, connection: int, text: bytes, form: bytes = b"TabSeparated") -> bytes:
        return self.take(self.c.chdb_query_n(connection, text, len(text), form, len(form)))

    def insert(self, connection: int, text: str, rows: bytes) -> bytes:
        head, form = re.split(r"\s+FORMAT\s+", text)
        stream = self.c.chdb_stream_insert(connection, head.encode(), form.encode())
        try:
            if error := self.c.chdb_stream_insert_error(stream):
                raise Refused(error.decode(errors="replace"))
            self.c.chdb_stream_append(stream, rows, len(rows))
            self.take(self.c.chdb_stream_done(stream))
            return b""
        finally:
            self.c.chdb_destroy_insert_stream(stream)


def serve(engine: Engine, port: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            given = dict(urllib.parse.parse_qsl(urllib.parse.urlsplit(self.path).query))
            body = self.rfile.read(int(self.headers["Content-Length"]))
            settings = tuple(pair for pair in given.items() if pair[0] not in ONLY_FOR_HTTP)
            form = given.get("default_format", "TabSeparated").encode()
            try:
                with engine.session(settings) as connection:
                    status, answer = 200, (engine.insert(connection, given["query"], body)
                                           if "query" in given
                                           else engine.query(connection, body, form))
            except Refused as error:
                status, answer = 500, str(error).encode()
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                self.send_header("Content-Length", str(len(answer)))
                self.end_headers()
                self.wfile.write(answer)

        def log_message(self, format: str, *arguments: object) -> None:
            pass

    ThreadingHTTPServer(("127.0.0.1", port), Handler).serve_forever()


if __name__ == "__main__":
    serve(Engine(sys.argv[1], sys.argv[2]), int(sys.argv[3]))
