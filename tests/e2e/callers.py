"""Certificates, tokens and bare HTTP, for tests of who gets in to a collector."""
import datetime
import functools
import http.client
import json
import os
import re
import secrets
import signal
import socket
import ssl
import time
from types import SimpleNamespace

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

import batches
from harness import COLLECTOR, ROOT, WORKLOADS, wait_for
from pushes import poll_of

SERVER, CLIENT = ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH
PEM = serialization.Encoding.PEM
DAY = 86400


def certificate(path, name, signer=None, use=None, dns=(), valid=(-DAY, DAY)):
    """Without a use, an authority. Its file holds its chain, but for the root."""
    key = ec.generate_private_key(ec.SECP256R1())
    subject = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, name)])
    start, end = (datetime.datetime.utcfromtimestamp(time.time() + s) for s in valid)
    draft = x509.CertificateBuilder(signer.subject if signer else subject, subject,
                                    key.public_key(), x509.random_serial_number(), start, end)
    draft = draft.add_extension(x509.BasicConstraints(not use, None), critical=True)
    if use:
        draft = draft.add_extension(x509.ExtendedKeyUsage([use]), critical=False)
    if dns:
        draft = draft.add_extension(x509.SubjectAlternativeName(map(x509.DNSName, dns)), False)
    pem = draft.sign(signer.secret if signer else key, hashes.SHA256()).public_bytes(PEM)
    made = SimpleNamespace(cert=path.with_suffix(".pem"), key=path.with_suffix(".key"), secret=key,
                           subject=subject, chain=pem + signer.chain if signer else b"")
    made.cert.write_bytes(made.chain or pem)
    made.key.write_bytes(key.private_bytes(PEM, serialization.PrivateFormat.PKCS8,
                                           serialization.NoEncryption()))
    return made


@functools.cache
def released_batch():
    return batches.split((ROOT / "tests/e2e/released/recording").read_bytes())[0]


def batch_of(host, age=60):
    """A batch that no collector has seen."""
    batch = batches.decode(released_batch())
    batch.run_id, batch.labels[0].value = os.urandom(16), host
    batch.start_unix_ns = int((time.time() - age) * 1e9)
    return batch


def tiny_batch(host):
    batch = batch_of(host)
    for table in (batch.samples, batch.stacks, batch.functions):
        table.Clear()
        table.SetInParent()
    return batch


class Site:
    """A collector; with tls, under an authority of its own; with tokens, one of each kind."""

    def __init__(self, start, folder, *flags, tls=False, client_ca=False, tokens=False,
                 listen="127.0.0.1:0", prefix=(), **validity):
        self.folder, self.tokens, self.ca = folder, {}, None
        if tls or client_ca:
            self.ca = certificate(folder / "ca", "authority")
            own = self.renew(self.ca, **validity)
            flags += ("--tls-cert", own.cert, "--tls-key", own.key)
        if client_ca:
            (folder / "clients.pem").write_bytes(self.ca.cert.read_bytes())
            flags += ("--client-ca", folder / "clients.pem")
        for kind in ("ingest", "read") if tokens else ():
            self.tokens[kind] = secrets.token_hex(16)
            (folder / kind).write_text(self.tokens[kind] + "\n")
            flags += (f"--{kind}-token-file", folder / kind)
        self.daemon = start(*prefix, COLLECTOR, "--listen", listen, "--data", folder / "data",
                            *flags)
        scheme, port = self.daemon.says(r"listening on (\w+)://\S+:(\d+)").groups()
        self.port, self.url = int(port), f"{scheme}://localhost:{port}"
        if "--admin-token-file" not in flags:
            self.tokens["admin"] = (folder / "data/admin.token").read_text().strip()

    def renew(self, signer, **validity):
        return certificate(self.folder / "own", "collector", signer, SERVER,
                           ["localhost", "collector.test"], **validity)

    def reload(self):
        before = self.daemon.output().count("reloaded")
        self.daemon.process.send_signal(signal.SIGHUP)
        wait_for(lambda: self.daemon.output().count("reloaded") > before)

    def context(self, holder=None):
        context = ssl.create_default_context(cafile=self.ca.cert)
        if holder:
            context.load_cert_chain(holder.cert, holder.key)
        return context

    def socket(self, context=None):
        link = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        # Or a request would wait 40 ms for the handshake's last acknowledgement.
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if not self.ca:
            return link
        return (context or self.context()).wrap_socket(link, server_hostname="localhost")

    def connect(self, holder=None):
        link = http.client.HTTPConnection("localhost", self.port)
        link.sock, link.auto_open = self.socket(self.ca and self.context(holder)), False
        return link

    def ask(self, path, body=None, token=None, headers=(), holder=None, link=None, method=None):
        """token is a kind, or the very token."""
        headers = dict(headers)
        if token:
            headers["Authorization"] = "Bearer " + self.tokens.get(token, token)
        used = link or self.connect(holder)
        used.request(method or ("GET" if body is None else "POST"), path, body, headers)
        answer = used.getresponse()
        answer.text = answer.read().decode()
        answer.error = json.loads(answer.text).get("error") if answer.text[:1] == "{" else None
        if not link:
            used.close()
        return answer

    def send(self, host="web-1", **options):
        return self.ask("/v1/batches", batches.encode(batch_of(host)), **options)

    def routes(self):
        return re.findall(r"^  (GET|POST|[A-Z]+) +(/\S*) +(\w+)", self.ask("/v1/").text, re.M)

    def refused(self, reason):
        text = self.ask("/metrics", token="admin").text
        return int(re.search(rf'saccade_refusals_total{{reason="{reason}"}} (\d+)', text)[1])


def question(path):
    """A route, with the parameters that it cannot do without."""
    return path + {"/v1/diff": "?at=15m"}.get(path, "")


def body_for(path):
    """What a route takes by POST."""
    if path == "/v1/symbols":
        return (WORKLOADS / "turns").read_bytes()
    return {"/v1/batches": batches.encode(batch_of("web-1")), "/v1/poll": poll_of("web-1"),
            "/v1/config/push": b"rate: 29", "/v1/config/rollback": b""}[path]


def begin_post(link, length, *headers, path="/v1/batches"):
    link.sendall("\r\n".join([f"POST {path} HTTP/1.1", "Host: localhost",
                              f"Content-Length: {length}", *headers, "\r\n"]).encode())
    return link


def answer_on(link):
    with link:
        answer = http.client.HTTPResponse(link)
        answer.begin()
        answer.text = answer.read().decode()
        return answer


def assert_refused(answer, status, *words):
    assert answer.status == status, answer.text
    assert all(word in answer.text for word in words), answer.text
    assert (answer.getheader("Retry-After") or "").isdigit() or status not in (429, 503)
