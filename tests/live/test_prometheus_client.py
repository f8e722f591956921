"""What a real Prometheus will not do on request, from a stand-in on loopback."""

import json
import ssl
import subprocess
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import islice
from threading import Event, Thread
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest

from online import Fleet
from online.sources.base import SourceError
from online.sources.prometheus.series import Series, join, key_of
from online.sources.prometheus.settings import PrometheusSettings
from online.sources.prometheus.source import PrometheusSource
from online.tracking.fleet.roster import MAX_KEY

NOW, TOKEN = 1_700_000_040, "very-secret-token"


def healthy(path, form, headers):
    if form["query"] == "time()":
        return 200, {}, {"status": "success", "data": {"result": [NOW, str(NOW)]}}
    values = [[t, "1"] for t in range(int(float(form["start"])), int(float(form["end"])) + 1, 60)]
    result = [{"metric": {"host": host}, "values": values} for host in "abcde"]
    return 200, {}, {"status": "success", "data": {"result": result}}


@pytest.fixture
def serve():
    def start(answer, tls=None):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                url, sent = urlsplit(self.path), self.rfile.read(int(self.headers["Content-Length"] or 0))
                status, headers, body = answer(
                    url.path, dict(parse_qsl(url.query or sent.decode())), self.headers
                )
                self.send_response(status)
                for header in headers.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(json.dumps(body).encode())

            do_POST = do_GET

            def log_message(self, *_):
                pass

        server = servers.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.callback(server.shutdown)
        return f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}"

    with ExitStack() as servers:
        yield start


def source(url, **settings):
    settings = {"url": url, "query": "q", "backfill": "99m", "delay": 0} | settings
    return PrometheusSource(PrometheusSettings(**settings), once=True)


def read(url, **settings):
    return list(source(url, **settings).batches(None, Event()))


def test_nothing_follows_a_redirect_to_another_server(serve):
    heard = []
    other = serve(lambda *request: heard.append(request) or healthy(*request))
    with pytest.raises(SourceError, match=f"redirects to {other}. "):
        read(serve(lambda *_: (307, {"Location": f"{other}/login?token={TOKEN}"}, "")), token=TOKEN)
    assert not heard


@pytest.mark.parametrize("query", ["q", "q" * 3000])
def test_a_redirect_within_the_server_is_followed(serve, query):
    def moved(path, form, headers):
        assert (headers["Authorization"], headers["X-Scope-OrgID"]) == (f"Bearer {TOKEN}", "a")
        return (
            healthy(path, form, headers)
            if path.startswith("/new")
            else (302, {"Location": f"/new{path}"}, "")
        )

    assert sum(map(len, read(serve(moved), query=query, token=TOKEN, headers={"X-Scope-OrgID": "a"}))) == 500


def test_credentials_that_a_server_echoes_are_hidden(serve):
    url = serve(lambda path, form, headers: (500, {}, {"error": f"bad {headers['Authorization']}\x1b[2J"}))
    for settings in {"url": url, "token": TOKEN}, {"url": url.replace("//", f"//me:{TOKEN}@")}:
        with pytest.raises(SourceError, match=r"bad B\w+ \*\*\*\?\[2J") as error:
            read(**settings)
        assert TOKEN not in str(error.value)


@pytest.mark.parametrize("password", ["se/cret", "12/cret", "se#cret", "12?cret"])
def test_a_password_that_breaks_the_url_is_not_shown(password):
    with pytest.raises(SourceError, match="%2F") as error:
        source(f"http://me:{password}@127.0.0.1")
    assert "cret" not in str(error.value)


@pytest.mark.system
def test_certificates_are_checked_both_ways(serve, tmp_path):
    make = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=test"
    subprocess.run([*make.split(), "-addext", "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True)
    cert, key = tmp_path / "cert", tmp_path / "key"
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=cert)
    tls.load_cert_chain(cert, key)
    tls.verify_mode = ssl.CERT_REQUIRED
    url = serve(healthy, tls)
    assert sum(map(len, read(url, ca_file=cert, cert_file=cert, key_file=key))) == 500
    with pytest.raises(SourceError, match="certificate verify failed"):
        read(url, cert_file=cert, key_file=key)
    with pytest.raises(SourceError, match="cannot be reached"):
        read(url, ca_file=cert)


def test_a_token_file_is_read_for_each_request(serve, tmp_path):
    file, heard = tmp_path / "token", []
    file.write_text("first\n")

    def rotating(path, form, headers):
        heard.append(headers["Authorization"])
        file.write_text("second\n")
        return healthy(path, form, headers)

    read(serve(rotating), token_file=file)
    assert heard[:2] == ["Bearer first", "Bearer second"]


def test_only_a_series_that_reaches_the_present_may_page(serve):
    seconds = [NOW]

    def advancing(path, form, headers):
        status, headers, answer = healthy(path, form, headers)
        if form["query"] == "time()":
            answer["data"]["result"] = [seconds[0], str(seconds[0])]
            seconds[0] += 60
        elif float(form["end"]) > NOW:
            del answer["data"]["result"][0]  # host a has ended
        return status, headers, answer

    stop, fleet, may_page = Event(), Fleet(), []
    stop.wait = lambda _: False
    live = PrometheusSource(
        PrometheusSettings(url=serve(advancing), query="q", backfill="1h", delay=0), name="web"
    )
    for batch in islice(live.batches(None, stop), 3):
        live.learn(fleet, batch)
        may_page.append("".join(fleet.labels(key)["host"] for key in fleet if not live.in_the_past(key)))
    assert may_page == ["", "", "bcde"]
    assert not live.in_the_past("web:another source's stream")


@pytest.mark.parametrize(
    "sign",
    [{"warnings": ["receive series from store-b: rpc error: code = Unavailable"]}, {"isPartial": True}],
)
def test_a_partial_answer_is_asked_for_again(serve, sign):
    forms = []

    def a_store_is_away(path, form, headers):
        status, headers, answer = healthy(path, form, headers)
        if form["query"] != "time()":
            forms.append(form)
            if len(forms) == 3:
                answer["data"]["result"][0]["values"] = [[float(form["start"]), "0.5"]]
                answer |= sign
        return status, headers, answer

    url = serve(a_store_is_away)
    assert np.concatenate([batch.target for batch in read(url)]).tolist() == [1.0] * 500
    assert {(form["partial_response"], form["deny_partial_response"]) for form in forms} == {("false", "1")}
    forms.clear()
    assert any(0.5 in batch.target for batch in read(url, allow_partial=True))


def test_a_remark_on_the_query_is_no_partial_answer(serve):
    def remarking(*request):
        return 200, {}, healthy(*request)[2] | {"warnings": ["PromQL info: metric might not be a counter"]}

    assert sum(map(len, read(serve(remarking)))) == 500


def failing(error, first, last, asked):
    """A server on which the query fails for a range that holds any time from `first` to `last`."""

    def answer(path, form, headers):
        asked.append(form)
        if "start" in form and float(form["start"]) <= last and float(form["end"]) >= first:
            return 422, {}, {"status": "error", "errorType": "execution", "error": error}
        return healthy(path, form, headers)

    return answer


def test_a_store_that_is_away_costs_no_step(serve):
    live = source(serve(failing("proxy Series(): rpc error: code = Aborted", NOW - 600, NOW - 600, [])))
    stop, positions = Event(), []
    stop.wait = lambda _: False
    with pytest.raises(SourceError, match="rpc error"):
        positions.extend(batch.position["time"] for batch in live.batches(None, stop))
    assert (max(positions) < (NOW - 600) * 1000, live.skipped_steps, live.up) == (True, 0, False)


def test_days_of_failing_steps_are_crossed_in_few_requests(serve):
    asked, day = [], 86400
    url = serve(failing("many-to-many matching not allowed", NOW - 3 * day, NOW - day, asked))
    live = source(url, backfill="4d")
    events = sum(map(len, live.batches(None, Event())))
    assert 2881 <= live.skipped_steps < 2881 * 1.07
    assert (events / 5 + live.skipped_steps, len(asked) < 200, live.up) == (4 * 1440 + 1, True, True)


def test_a_query_that_fails_now_is_a_source_that_is_down(serve):
    live = source(serve(failing("many-to-many matching not allowed", NOW - 120, NOW, [])))
    assert (sum(map(len, live.batches(None, Event()))), live.skipped_steps, live.up) == (5 * 97, 3, False)


def test_pages_stay_small_where_a_short_retention_begins(serve, monkeypatch):
    monkeypatch.setattr("online.sources.prometheus.source.PAGE_SAMPLES", 1000)

    def one_day(path, form, headers):
        form = form | {"start": max(float(form.get("start", 0)), NOW - 86400)}
        status, headers, answer = healthy(path, form, headers)
        if float(form.get("end", NOW)) < form["start"]:
            answer["data"]["result"] = []
        return status, headers, answer

    sizes = [len(batch) for batch in read(serve(one_day), backfill="7d")]
    assert (sum(sizes), max(sizes)) == (5 * 1441, 1000)


def test_a_full_fleet_goes_on_with_the_streams_that_it_has(serve):
    live, fleet = source(serve(healthy)), Fleet(max_streams=3)
    for batch in live.batches(None, Event()):
        live.learn(fleet, batch)
    assert [fleet.report(key).events for key in fleet] == [100] * 3
    assert fleet.labels('{host="a"}') == {"host": "a"}
    assert live.dropped_rows == 200
    assert live.describe()["blind_spot"] == "200 of the 500 events could not be used."
    assert "max_streams" in live.describe()["notes"][0]


def test_join_against_a_plain_search():
    rng = np.random.default_rng(0)

    def some(count):
        for _ in range(count):
            labels = {name: str(rng.integers(3)) for name in "abc" if rng.random() < 0.8}
            times = np.sort(rng.choice(8, 4, replace=False))
            yield Series("", labels, times, rng.normal(size=4))

    for _ in range(100):
        targets, others, expected = list(some(4)), list(some(5)), []
        for target in targets:
            agreeing = [o for o in others if all(target.labels.get(k, v) == v for k, v in o.labels.items())]
            for time in target.times:
                found = [v for o in agreeing for t, v in zip(o.times, o.values, strict=True) if t == time]
                expected.append(found[0] if len(found) == 1 else np.nan)
        np.testing.assert_array_equal(join(targets, others, lambda *_: None), expected)


def test_long_keys_stay_distinct():
    keys = {key_of(Series("m", {"a": "x" * 5000 + end}, None, None), "", "") for end in "12"}
    assert [len(key) for key in keys] == [MAX_KEY] * 2
