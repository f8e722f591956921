import pytest

from online.service.bodies import Refusal
from online.service.guard import Guard, refusal_page
from online.service.settings import load_settings
from tests.service.harness import Server


@pytest.mark.parametrize(
    "headers",
    [
        {"origin": "https://elsewhere.example"},
        {"origin": "http://127.0.0.1:1"},
        {"origin": "null"},
        {"sec-fetch-site": "cross-site", "sec-fetch-dest": "script"},
        {"sec-fetch-site": "same-site", "sec-fetch-dest": "iframe"},
        {"host": "rebound.example", "origin": "http://rebound.example", "sec-fetch-site": "same-origin"},
        {"host": "127.0.0.1.rebound.example"},
    ],
)
def test_a_page_of_another_site_can_neither_read_nor_change(server, headers):
    for method, path in [("POST", "/v1/streams/foreign/observe"), ("GET", "/v1/streams"), ("OPTIONS", "/")]:
        answer = server.http.request(method, path, headers=headers, content='{"y": 1}')
        assert answer.status_code == 403
        assert "access-control-allow-origin" not in answer.headers
    assert server.http.get("/v1/streams/foreign").status_code == 404


def test_the_services_own_page_and_a_link_to_it_work(server):
    own = {"origin": server.url, "sec-fetch-site": "same-origin"}
    assert server.http.post("/v1/streams/own-page/observe", headers=own, json={"y": 1}).status_code == 200
    link = {"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    assert server.http.get("/docs", headers=link).status_code == 200
    assert server.http.post("/v1/streams/own-page/observe", headers=link, json={"y": 1}).status_code == 403
    for host in ("localhost:8000", "[::1]:8000"):
        assert server.http.get("/metrics", headers={"host": host}).status_code == 200


def test_another_port_of_an_allowed_host_is_another_origin():
    guard = Guard(load_settings(allowed_hosts=["Online.example", "proxy.example:8443"]))
    for origin in (b"https://online.example", b"https://proxy.example:8443"):
        guard.check("POST", {b"host": b"127.0.0.1:8000", b"origin": origin})
    for origin in (b"https://online.example:8443", b"https://proxy.example"):
        with pytest.raises(Refusal, match="another origin"):
            guard.check("POST", {b"host": b"127.0.0.1:8000", b"origin": origin})


def test_a_token_guards_all_but_the_probes(tmp_path):
    with Server(tmp_path, ONLINE_TOKEN="s3cret") as server:
        http = server.http
        assert [http.get(path).status_code for path in ("/healthz", "/readyz")] == [200, 200]
        for wrong in ("", "Bearer", "Bearer s3cre", "Basic !!!", "s3cret"):
            for method, path in [
                ("GET", "/metrics"),
                ("GET", "/"),
                ("POST", "/v1/events"),
                ("GET", "/healthz/"),
            ]:
                assert http.request(method, path, headers={"authorization": wrong}).status_code == 401
        right = {"authorization": "Bearer s3cret", "host": "online.internal"}
        assert http.post("/v1/streams/k/observe", headers=right, json={"y": 1}).status_code == 200
        assert http.get("/v1/streams/k", auth=("anyone", "s3cret")).status_code == 200
        assert http.get("/v1/streams/k", headers=right | {"origin": "http://a.example"}).status_code == 403
        assert "s3cret" not in server.log.read_text()


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "online.internal"])
def test_another_address_needs_a_token(monkeypatch, host):
    for token in ("", " "):
        monkeypatch.setenv("ONLINE_TOKEN", token)
        with pytest.raises(ValueError, match="token"):
            load_settings(host=host)
    monkeypatch.setenv("ONLINE_TOKEN", "s3cret")
    assert "s3cret" not in repr(load_settings(host=host))


def test_a_person_who_is_refused_gets_a_page(tmp_path):
    with Server(tmp_path, ONLINE_TOKEN="secret") as server:
        page = server.http.get("/", headers={"accept": "text/html,*/*"})
        assert (page.status_code, page.headers["content-type"]) == (401, "text/html; charset=utf-8")
        assert "as the password" in page.text
        assert "Basic" in page.headers["www-authenticate"]
        assert "Bearer" in server.http.get("/").json()["detail"]
    assert b"&lt;b&gt;" in refusal_page(403, "<b>")
