"""Holds the collector to docs/openapi.yaml: its routes, their parameters, and every field."""
import json
import re
import time
import urllib.parse

import jsonschema
import pytest
import yaml

import batches
import story
from harness import ROOT, WORKLOADS, wait_for
from pushes import poll_of

SPEC = yaml.safe_load((ROOT / "docs/openapi.yaml").read_text())
SIDES = [("before-label", "version=1"), ("after-label", "version=2")]


def resolved(node):
    steps = node["$ref"].split("/")[1:] if "$ref" in node else []
    return SPEC[steps[0]][steps[1]][steps[2]] if steps else node


def parts_of(schema):
    yield (schema := resolved(schema))
    for part in schema.get("allOf", []):
        yield from parts_of(part)


def undocumented(value, schema, path=""):
    """The file lets clients meet new fields, so validating alone would not notice one."""
    parts = list(parts_of(schema))
    for item in value if isinstance(value, list) else []:
        yield from undocumented(item, parts[0]["items"], path)
    for key, item in value.items() if isinstance(value, dict) else []:
        known = [part.get("properties", {}).get(key) or part.get("additionalProperties")
                 for part in parts]
        if any(known):
            yield from undocumented(item, next(filter(None, known)), f"{path}.{key}")
        else:
            yield f"{path}.{key}"


def check(site, path, query=(), body=None, **options):
    answer = site.ask(f"{path}?{urllib.parse.urlencode(query)}", body, **options)
    responses = SPEC["paths"][path]["get" if body is None else "post"]["responses"]
    content = resolved(responses.get(str(answer.status), responses["default"]))["content"]
    if schema := content[answer.getheader("Content-Type").split(";")[0]].get("schema"):
        jsonschema.validate(json.loads(answer.text), schema | {"components": SPEC["components"]})
        assert set(undocumented(json.loads(answer.text), schema)) == set(), (path, query)
    return answer


@pytest.fixture
def site(start_site, recording):
    site = start_site()
    story.send(site.url, story.deploy(int(time.time()) - 100, 3))
    for piece in batches.split(recording.read_bytes()):
        assert check(site, "/v1/batches", body=piece).status == 200
    return site


def test_the_routes_are_the_same_and_so_are_their_other_answers(site):
    assert {(method.lower(), path) for method, path, _ in site.routes()} == {
        (method, path) for path, item in SPEC["paths"].items() for method in item
        if method != "parameters"}
    for path in ("/", "/v1/", "/healthz", "/metrics"):
        assert check(site, path).status == 200
    program = (WORKLOADS / "turns").read_bytes()
    assert check(site, "/v1/symbols", body=program, token="admin").status == 200
    assert check(site, "/v1/symbols", body=program).status == 401
    assert check(site, "/v1/batches", body=b"no batch").status == 400


def test_pushed_settings_answer_in_their_schemas(site):
    def change(path, query, body=b""):
        return check(site, path, query, body, token="admin").status

    assert check(site, "/v1/poll", body=poll_of("web-1")).status == 200
    assert change("/v1/config/push", {}, b"metrics: [ipc]") == 200
    assert change("/v1/config/push", {"for": "1m"}, b"interval: 1s") == 200
    assert change("/v1/config/push", {"canary": "1,50%", "host": "web-1"}, b"rate: 9") == 200
    assert change("/v1/config/push", {}, b"rate: 8") == 409
    assert check(site, "/v1/poll", body=poll_of("web-1")).text.count('"version"') == 3
    wait_for(lambda: "heard" in check(site, "/v1/config").text)
    assert change("/v1/config/rollback", {}) == 200
    assert check(site, "/v1/config/history", {"version": 3}).status == 200


def test_each_query_takes_just_its_parameters_and_answers_in_its_schema(site):
    for path, item in SPEC["paths"].items():
        if "parameters" not in item:
            continue
        given = list(map(resolved, item["parameters"] + item["get"].get("parameters", [])))
        base = SIDES if path == "/v1/diff" else []
        hint = check(site, path, [("?" * 20, "")]).error
        assert set(re.findall(r"[a-z-]+", hint.split(";")[1])) - {"choose", "from"} == {
            parameter["name"] for parameter in given}, hint
        for query in ([], [("service", "none")], [("since", "2d"), ("until", "1d")]):
            assert check(site, path, base + query).status == 200

        examples = {p["name"]: p["example"] for p in given}
        for name in examples:
            # Some only come in pairs.
            pair = {name, name.replace("before", "after"), name.replace("after", "before")}
            values = [(each, examples[each]) for each in pair]
            query = [(each, str(value[0] if isinstance(value, list) else value).lower())
                     for each, value in values]
            answer = check(site, path, base + query)
            assert answer.status == 200, answer.error
