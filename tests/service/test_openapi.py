import json
import re
import subprocess
import sys

import pytest

from tests.service.harness import Server


def test_every_route_is_described(server):
    paths = server.http.get("/openapi.json").json()["paths"]
    described = {f"{method} {path}" for path in paths for method in paths[path]}
    assert described >= {
        *(f"post /v1/streams/{{key}}/{action}" for action in ("observe", "predict", "label")),
        *(f"get /v1/{kind}/{{key}}" for kind in ("streams", "alerts", "snapshots")),
        *(f"get {path}" for path in ("/v1/streams", "/metrics", "/healthz", "/readyz")),
        "post /v1/events",
        "put /v1/streams/{key}/labels",
        "delete /v1/streams/{key}",
    }


def test_every_example_can_be_tried_twice(server):
    tried = set()
    for path, operations in server.http.get("/openapi.json").json()["paths"].items():
        for method, operation in operations.items():
            for media in operation.get("requestBody", {}).get("content", {}).values():
                body = (
                    example if isinstance(example := media["example"], str) else json.dumps(example, indent=2)
                )
                key = "".join(parameter.get("example", "") for parameter in operation["parameters"])
                for _ in range(2):
                    answer = server.http.request(method, path.format(key=f"tried-{key}"), content=body)
                    assert answer.status_code == 200, answer.text
                    assert not answer.json().get("duplicate")
                    assert not answer.json().get("duplicates")
                tried.add(operation["operationId"])
    assert tried >= {"observe", "predict", "label", "events"}


def test_the_page_loads_nothing_from_elsewhere(server):
    links = re.findall(r'(?:src|href)="([^"]+)"', server.http.get("/docs").text)
    assert len(links) >= 2
    for link in links:
        assert re.match("/[^/]", link)
        assert server.http.get(link).status_code == 200


@pytest.mark.system
def test_schemathesis_finds_no_server_error(tmp_path):
    (hooks := tmp_path / "hooks.py").write_text(
        "import json, schemathesis\n"
        "@schemathesis.serializer('application/x-ndjson')\n"
        "def line(context, value):\n"
        "    return value if isinstance(value, bytes) else json.dumps(value, default=repr).encode()\n"
    )
    (tmp_path / "schemathesis.toml").write_text(f"hooks = {hooks.stem!r}")
    with Server(tmp_path) as server:
        checks = "not_a_server_error,response_schema_conformance"
        options = ["--checks", checks, "--max-examples", "50", "--seed", "1"]
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{server.url}/openapi.json", *options]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
        assert server.metric("online_requests_total", route="events", code="200") > 10
        assert server.metric("online_requests_total", code="500") == 0
