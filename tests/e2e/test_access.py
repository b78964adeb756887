"""Who gets in to a collector: tokens, certificates, and other sites' pages."""
import re
import ssl
import time
from pathlib import Path

import pytest

import batches
from callers import CLIENT, DAY, SERVER, answer_on, assert_refused, batch_of, begin_post, \
    body_for, certificate, question
from harness import COLLECTOR, ROOT, WORKLOADS, ask, one_line, run, saccade, wait_for

AGENTS = ("/v1/batches", "/v1/poll")
QUERIES = ("report", "overhead", "labels", "fleet")


def test_every_route_refuses_no_token_and_each_wrong_kind(start_site):
    site = start_site(tls=True, tokens=True)
    routes = site.routes()
    assert {path for _, path, kind in routes if kind == "none"} == {"/", "/v1/", "/healthz"}
    rows = re.findall(r"(?m)^\| `(?:GET|POST) [^|]*", (ROOT / "docs/api.md").read_text())
    documented = re.findall(r"/[\w/]*", " ".join(rows))
    assert set(documented) == {path for _, path, _ in routes}
    for method, path, kind in routes:
        assert method == "GET" or kind == ("ingest" if path in AGENTS else "admin")
        for token in (None, "unknown", "ingest", "read", "admin"):
            if token == "unknown" or (token is None and kind != "none"):
                expected = 401
            else:
                expected = 200 if kind in ("none", token) or token == "admin" else 403
            if method == "GET":
                for verb in ("GET", "HEAD"):
                    answer = site.ask(question(path), token=token, method=verb)
                    assert answer.status == expected, path
            elif expected == 200:
                assert site.ask(path, body_for(path), token).status == 200
            else:
                # No body is ever sent, so the refusal cannot have waited for one.
                bearer = [f"Authorization: Bearer {site.tokens.get(token, token)}"] * bool(token)
                assert_refused(answer_on(begin_post(site.socket(), 999, *bearer, path=path)),
                               expected, "token")
    assert site.refused("token") > 0 and site.refused("token_kind") > 0
    assert site.ask("/v1/fleet?token=" + site.tokens["read"]).status == 401
    assert_refused(site.ask("/v1/batches", bytes(8 << 20)), 401, "--ingest-token-file")
    public = site.daemon.output() + Path(f"/proc/{site.daemon.pid}/cmdline").read_text()
    assert not any(token in public for token in site.tokens.values())


def test_on_loopback_only_changes_need_a_token_and_a_wrong_one_never_passes(start_site):
    site = start_site()
    for method, path, kind in site.routes():
        body = None if method == "GET" else body_for(path)
        assert site.ask(question(path), body).status == (401 if kind == "admin" else 200)
        assert site.ask(path, body, "unknown").status == 401


def test_tokens_rotate_and_a_bad_file_keeps_the_old_ones(start_site, tmp_path):
    (tmp_path / "admins").write_text("first\nsecond\n")
    site = start_site("--admin-token-file", tmp_path / "admins", tokens=True)
    old, link = site.tokens["ingest"], site.connect()
    assert site.send(token="second").status == 200
    assert not (tmp_path / "data/admin.token").exists()

    (tmp_path / "ingest").write_text(f"\ufeff# until March\r\n{old} \r\n\r\nnew\r\n\r\n")
    site.reload()
    assert [site.send(token=token, link=link).status for token in (old, "new")] == [200, 200]
    for bad in (b"", b"secret words", "new".encode("utf-16")):
        (tmp_path / "ingest").write_bytes(bad)
        site.reload()
        assert site.send(token=old, link=link).status == 200
    assert site.daemon.output().count("keeping the old ingest tokens") == 3
    assert "secret" not in site.daemon.output()
    (tmp_path / "ingest").write_text("new")
    site.reload()
    assert [site.send(token=token, link=link).status for token in ("new", old)] == [200, 401]


def test_only_a_good_client_certificate_sends(start_site, tmp_path):
    site = start_site(client_ca=True)

    def holder(signer=site.ca, use=CLIENT, **options):
        return certificate(tmp_path / "client", "web-1", signer, use, **options)

    assert_refused(site.send(), 403, "needs a client certificate")
    assert_refused(site.send(token="admin"), 403, "needs a client certificate")
    assert site.ask("/v1/fleet").status == 200
    namesake = certificate(tmp_path / "namesake", "authority")
    leaf = certificate(tmp_path / "leaf", "web-2", site.ca, CLIENT)
    lapsed = certificate(tmp_path / "lapsed", "lapsed", site.ca, valid=(-2 * DAY, -DAY))
    for options, why in (({"signer": None}, "not signed"), ({"signer": namesake}, "not signed"),
                         ({"signer": leaf}, "may not issue"), ({"signer": lapsed}, "expired"),
                         ({"valid": (-2 * DAY, -DAY)}, "expired"),
                         ({"valid": (DAY, 2 * DAY)}, "not valid yet"),
                         ({"use": SERVER}, "clientAuth")):
        assert_refused(site.send(holder=holder(**options)), 403, why)
        assert_refused(site.ask("/nowhere", holder=holder(**options)), 403, why)
    assert site.refused("certificate") == 16
    assert '"hosts":[]' in site.ask("/v1/fleet").text
    assert site.send(holder=holder(certificate(tmp_path / "team", "team", site.ca))).status == 200

    link = site.connect(holder(valid=(-DAY, 3)))
    assert site.send(link=link).status == 200
    time.sleep(4.1)
    assert_refused(site.send(link=link), 403, "expired")


def test_a_certificate_speaks_only_for_its_own_host(start_site, tmp_path):
    site = start_site(client_ca=True)
    named = certificate(tmp_path / "a", "db-1", site.ca, CLIENT, ["web-1", "web-1.eu", "*.us"])
    for host in ("web-1", "WEB-1.eu"):
        assert site.send(host, holder=named).status == 200
    for host in ("db-1", "web-10", "web", "web-1.us"):
        assert_refused(site.send(host, holder=named), 422, host, "certificate is for")
    twice, within = batch_of("web-1"), batch_of("web-1")
    twice.labels.add(name="host", value="db-1")
    within.label_sets[0].labels.add(name="host", value="db-1")
    for batch in (twice, within):
        assert_refused(site.ask("/v1/batches", batches.encode(batch), holder=named), 422, "db-1")
    assert site.refused("other_host") == 6
    assert "db-1" not in site.ask("/v1/labels").text


def test_certificates_reload_and_bad_ones_keep_the_old(start_site, tmp_path):
    site = start_site(client_ca=True)
    old = certificate(tmp_path / "old", "web-1", site.ca, CLIENT)
    link = site.connect(old)
    for spoil in (lambda: (tmp_path / "own.key").write_bytes(old.key.read_bytes()),
                  (tmp_path / "own.pem").unlink,
                  lambda: site.renew(site.ca, valid=(-2 * DAY, -DAY)),
                  lambda: site.renew(site.ca) and (tmp_path / "clients.pem").write_text("")):
        spoil()
        site.reload()
        assert site.send(holder=old).status == site.send(link=link).status == 200
    assert site.daemon.output().count("keeping the old certificates") == 4

    second = certificate(tmp_path / "second", "second")
    site.renew(second)
    (tmp_path / "clients.pem").write_bytes(second.cert.read_bytes())
    site.reload()
    assert_refused(site.send(link=link), 403, "not signed")
    with pytest.raises(ssl.SSLCertVerificationError):
        site.connect()
    site.ca = second
    assert site.send(holder=certificate(tmp_path / "new", "web-1", second, CLIENT)).status == 200


def test_the_commands_need_the_token_and_a_collector_that_they_trust(start_site, tmp_path):
    site = start_site(tls=True, tokens=True)
    trust, stranger = ("--ca-file", site.ca.cert), certificate(tmp_path / "other", "other")
    for query in QUERIES:
        saccade(query, site.url, *trust, "--token-file", tmp_path / "read")
    for command, token in ((("fleet", site.url), "read"),
                           (("symbols", "upload", site.url, WORKLOADS / "turns"),
                            "data/admin.token")):
        right = ("--token-file", tmp_path / token)
        saccade(*command, *trust, *right)
        for flags, why in ((trust, "no token"),
                           ((*trust, "--token-file", tmp_path / "ingest"), "wrong kind"),
                           ((*trust, "--token-file", tmp_path / "none"), "No such file"),
                           (right, "cannot trust"),
                           ((*right, "--ca-file", stranger.cert), "cannot trust"),
                           ((*right, "--ca-file", tmp_path / "none"), "--ca-file")):
            one_line(saccade(*command, *flags, status=1), why)
    namesake = certificate(tmp_path / "namesake", "authority")
    one_line(saccade("fleet", site.url, "--ca-file", namesake.cert, "--token-file",
                     tmp_path / "read", status=1))
    one_line(saccade("fleet", f"https://127.0.0.1:{site.port}", *trust, status=1), "cannot trust")
    one_line(saccade("fleet", f"http://localhost:{site.port}", status=1), "https")


def test_the_commands_refuse_an_expired_collector(start_site):
    site = start_site(tls=True, valid=(-2 * DAY, -DAY))
    assert "has expired" in site.daemon.output()
    one_line(saccade("fleet", site.url, "--ca-file", site.ca.cert, status=1), "expired")


def test_another_origin_or_a_rebound_name_can_neither_read_nor_change(start_site):
    site = start_site("--allow-host", "profiles.test")
    own = f"localhost:{site.port}"
    link = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "navigate",
            "Sec-Fetch-Dest": "document"}
    foreign = [{"Host": f"evil.test:{site.port}"}, {"Host": "localhost.evil.test"},
               {"Host": "127.0.0.1.evil.test"}, {"Origin": "null"},
               {"Host": "evil.test", "Origin": "http://evil.test", "Sec-Fetch-Site": "same-origin"},
               {"Origin": "https://evil.test"}, {"Origin": "http://localhost:3000"},
               {"Origin": "https://profiles.test:8443"}, {"Sec-Fetch-Site": "same-site"},
               {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"},
               {**link, "Sec-Fetch-Dest": "iframe"}]
    for method, path, _ in site.routes():
        body = None if method == "GET" else batches.encode(batch_of("web-1"))
        for headers in foreign + [link] * (path != "/"):
            for verb in (method, "OPTIONS"):
                answer = site.ask(path, body, headers=headers, method=verb)
                assert_refused(answer, 403, "--allow-host")
                assert "access-control" not in str(answer.headers).lower()
    assert ask("fleet", site.url)["hosts"] == []
    assert len(site.daemon.output().splitlines()) < 15 < site.refused("origin")

    assert site.ask("/", headers=link).status == 200
    for headers in ({"Origin": f"http://{own}", "Sec-Fetch-Site": "same-origin"},
                    {"Host": f"[::1]:{site.port}", "Sec-Fetch-Site": "none"},
                    {"Host": "Profiles.test"}, {"Origin": "https://profiles.test"},
                    {"Content-Type": "application/x-www-form-urlencoded"}):
        assert site.send(headers=headers).status == 200


def test_beyond_loopback_it_starts_only_with_tls_and_tokens(start, tmp_path):
    own = certificate(tmp_path / "own", "collector", use=SERVER)
    (tmp_path / "token").write_text("word")
    tls = ("--tls-cert", own.cert, "--tls-key", own.key)
    ingest, read = ((f"--{kind}-token-file", tmp_path / "token") for kind in ("ingest", "read"))
    # In a network of its own, so that the port is open to nobody.
    command = ("unshare", "-rn", COLLECTOR, "--listen", "0.0.0.0:0", "--data", tmp_path / "data")
    for flags, lacking in (((), "--tls-cert"), ((*ingest, *read), "--tls-cert"),
                           (tls, "--ingest-token-file"), ((*tls, *ingest), "--read-token-file"),
                           ((*tls, *read), "--ingest-token-file")):
        one_line(run(*command, *flags, status=2), lacking, "--insecure")
    one_line(run(*command, *tls[:2], status=2), "--tls-key")
    one_line(run(*command, "--client-ca", own.cert, status=2), "--tls-cert")
    one_line(run(*command, *ingest, *read, *tls[:3], own.cert, status=1), "its own key")
    for flags, says in (((*tls, *ingest, *read), "listening on https"),
                        (("--insecure",), r"(?s)warning: --insecure.*listening on http:")):
        daemon = start(*command, *flags)
        daemon.says(says)
        daemon.stop()


def test_a_second_collector_names_the_folder_even_on_the_same_port(collector, tmp_path):
    one_line(run(COLLECTOR, "--listen", collector.address, "--data", tmp_path / "data", status=1),
             "another collector", "--data")


def test_an_agent_loses_nothing_through_tls_and_a_rotation(start_site, start_agent, tmp_path):
    site = start_site(client_ca=True, tokens=True)
    holder = certificate(tmp_path / "agent", "web-1", site.ca, CLIENT)
    (tmp_path / "token").write_text(site.tokens["ingest"])
    agent = start_agent(site.url, "--host", "web-1", "--interval", "200ms", "--ca-file",
                        site.ca.cert, "--cert-file", holder.cert, "--key-file", holder.key,
                        "--token-file", tmp_path / "token", "--state-dir", tmp_path / "state")

    def fleet():
        return ask("fleet", site.url, "--ca-file", site.ca.cert, "--token-file",
                   tmp_path / "read")["hosts"]

    def more_arrive():
        before = sum(host["batches"] for host in fleet())
        wait_for(lambda: sum(host["batches"] for host in fleet()) > before + 2)

    for file, text in (("ingest", site.tokens["ingest"] + "\nnew"), ("token", "new"),
                       ("ingest", "new")):
        more_arrive()
        (tmp_path / file).write_text(text)
        site.reload()
    more_arrive()
    agent.stop()
    assert [(host["host"], host["batches_lost"]) for host in fleet()] == [("web-1", 0)]
    assert site.refused("token") == 0


def test_the_security_page_lists_every_field_that_leaves_a_host():
    page = (ROOT / "docs/security.md").read_text()
    listed = {(message, field) for message, fields in re.findall(r"^\| `(\w+)` \|(.*)", page, re.M)
              for field in re.findall(r"`(\w+)`", fields)}
    sent = {(name, field.name)
            for name, message in batches.schema().DESCRIPTOR.message_types_by_name.items()
            for field in message.fields}
    words = re.findall(r"(\w+)=%", (ROOT / "batch/postmark.c").read_text())
    assert words and (sent | {("Postmark", word) for word in words}) - listed == set()
