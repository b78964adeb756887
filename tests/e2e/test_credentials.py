"""The agent's tokens, certificates and proxies, against servers of the test's own."""
import base64
import contextlib
import os
import signal
import ssl
from pathlib import Path

import pytest

import rig
from harness import AGENT, one_line, run, tool, wait_for
from relay import Relay

QUICK = ("--interval", "200ms", "--budget", "100%", "--memory-limit", "4GiB")


def issue(folder, name, by=None, address="127.0.0.1", days=2):
    """A certificate and its key; an authority's if nobody signs it."""
    cert, key = folder / f"{name}.pem", folder / f"{name}.key"
    request = run(tool("openssl"), "req", "-new", "-newkey", "ec", "-pkeyopt",
                  "ec_paramgen_curve:P-256", "-nodes", "-keyout", key, "-subj", f"/CN={name}")
    extensions = folder / "extensions"
    extensions.write_text(f"subjectAltName=IP:{address}" if by else "basicConstraints=CA:TRUE")
    signer = ("-CA", by[0], "-CAkey", by[1]) if by else ("-signkey", key)
    run("openssl", "x509", "-req", *signer, "-days", days, "-extfile", extensions, "-out", cert,
        input=request.stdout)
    return cert, key


def serving(pair, clients_of=None):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*pair)
    if clients_of:
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(clients_of[0])
    return context


def none_is_missing(relay):
    return sorted(sequence for _, sequence in relay.taken()) == list(range(len(relay.taken())))


def without_proxies(**more):
    return {name: value for name, value in os.environ.items()
            if not name.lower().endswith("_proxy")} | more


def test_bad_servers_get_nothing_and_renewed_files_are_picked_up(profiling, start, tmp_path):
    ours, theirs = issue(tmp_path, "ours"), issue(tmp_path, "theirs")
    trusted = tmp_path / "trusted.pem"
    trusted.write_bytes(b"\xef\xbb\xbf" + ours[0].read_bytes().replace(b"\n", b"\r\n"))
    client, renewed = issue(tmp_path, "first", ours), issue(tmp_path, "second", ours)
    servers = {"unable to get local issuer": issue(tmp_path, "untrusted", theirs),
               "has expired": issue(tmp_path, "expired", ours, days=-1),
               "subject name matches": issue(tmp_path, "misnamed", ours, "127.0.0.2")}
    with contextlib.ExitStack() as stack:
        relays = [stack.enter_context(Relay(tls=serving(pair, ours))) for pair in servers.values()]
        agents = [start(AGENT, "--collector", relay.url, *QUICK, "--ca-file", trusted,
                        "--cert-file", client[0], "--key-file", client[1]) for relay in relays]
        for agent, relay, complaint in zip(agents, relays, servers):
            agent.says(complaint)
            assert not relay.uploads

        with open(trusted, "ab") as file:
            file.write(theirs[0].read_bytes())
        relays[1].tls = relays[2].tls = serving(issue(tmp_path, "right", ours), ours)
        wait_for(lambda: all(relay.uploads for relay in relays))
        for new, old in zip(renewed, client):
            new.replace(old)
        for agent, relay in zip(agents, relays):
            assert "first" in str(relay.uploads[0].certificate["subject"])
            wait_for(lambda: "second" in str(relay.uploads[-1].certificate["subject"]))
            agent.stop()
            assert none_is_missing(relay)


def test_a_token_is_rotated_without_loss_and_is_never_shown(profiling, start, tmp_path):
    token, config = tmp_path / "ingest.token", tmp_path / "agent.yaml"
    token.write_text("\ufeffold-secret\r\n\r\n")
    with Relay() as relay, Relay() as elsewhere:
        config.write_text(f"collector: {relay.url}\ntoken_file: ingest.token\nlisten: 0\n")
        answers = [(307, {"Location": elsewhere.url + "/v1/batches"}, "")]
        relay.script = lambda upload: answers.pop() if answers else None
        agent = start(AGENT, "--config", config, *QUICK)
        wait_for(relay.taken)
        token.write_text("")
        agent.says("using the token that it held before")
        relay.script = lambda upload: (
            None if upload.headers["Authorization"] == "Bearer new-secret"
            else (401, {}, "unknown: " + upload.headers["Authorization"]))
        agent.says("HTTP 401 unknown: Bearer .* check --token-file")
        token.write_text("new-secret\n")
        agent.process.send_signal(signal.SIGHUP)
        wait_for(lambda: sum("new-secret" in upload.headers["Authorization"]
                             for upload in relay.uploads) > 1)
        sealed = rig.metrics(agent)["batches_sealed_total"]
        wait_for(lambda: rig.metrics(agent)["batches_sealed_total"] > sealed + 1)
        agent.stop()
    assert relay.uploads[0].headers["Authorization"] == "Bearer old-secret"
    assert none_is_missing(relay) and not elsewhere.uploads
    assert "secret" not in agent.output() and "plain text" not in agent.output()


def test_beyond_loopback_secrets_are_hidden_and_plain_text_is_announced(profiling, start):
    with contextlib.ExitStack() as stack:
        network = rig.Network(stack)
        relay = stack.enter_context(network.within(network.far, lambda: Relay(host=network.FAR)))
        agent = start(*network.prefix, AGENT, *QUICK, "--listen", f"{network.NEAR}:0",
                      "--collector=" + relay.url.replace("//", "//me:secret@"))
        [(run_id, _), *_] = wait_for(relay.taken)
        assert network.within(network.near, lambda: rig.metrics(agent))["run"] == run_id[:8]
        assert "secret" not in Path(f"/proc/{agent.pid}/cmdline").read_text() + agent.output()
        agent.stop()
    assert base64.b64decode(relay.uploads[0].headers["Authorization"].split()[1]) == b"me:secret"
    assert agent.output().count(f"travels to {network.FAR} in plain text") == 1


def test_proxy_variables_are_honoured(profiling, start, tmp_path):
    authority = issue(tmp_path, "authority")
    tls = serving(issue(tmp_path, "server", authority))
    # The variables, whether the collector has TLS, and whether the proxy is to be used.
    cases = [(("http_proxy",), None, True), (("HTTPS_PROXY",), tls, True),
             (("https_proxy", "NO_PROXY"), tls, False)]
    with contextlib.ExitStack() as stack:
        runs = []
        for names, context, proxied in cases:
            relay = stack.enter_context(Relay(tls=context))
            proxy = stack.enter_context(Relay(relay.url))
            variables = dict(zip(names, (proxy.url, "127.0.0.1")))
            agent = start(AGENT, "--collector", relay.url, *QUICK, "--ca-file", authority[0],
                          env=without_proxies(**variables))
            runs.append((agent, relay, proxy, proxied))
        for agent, relay, proxy, proxied in runs:
            wait_for(relay.taken)
            agent.stop()
            assert bool(proxy.uploads or proxy.tunnels) == proxied


@pytest.mark.parametrize("flags, status, message", [
    (("--token-file", "/no/such"), 1, "token-file: cannot read /no/such"),
    (("--ca-file", __file__.replace("test_credentials", "rig")), 1, "give a PEM file"),
    (("--key-file", "key.pem"), 2, "add cert-file"),
    (("--spool-size", "1KiB"), 2, "use 16KiB to"),
    (("--collector", "htp://me:secret@host"), 2, "'htp://*********@host' is not"),
])
def test_a_mistake_is_named_at_once(flags, status, message):
    one_line(run(AGENT, "--collector", "https://127.0.0.1:1", *flags, status=status), message)
