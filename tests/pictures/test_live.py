"""The live page of a real service, in headless Chromium."""

import re
import signal
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from subprocess import run

import httpx
import pandas as pd
import pytest
from playwright.sync_api import expect

from tests.pictures.browsing import (
    FEATURE,
    KEY,
    assert_drawn,
    assert_text_stays_text,
    axis_range,
    drag,
    drawn,
    falling,
    metric,
    regression,
    spot,
    times_shown,
    until,
)
from tests.service.harness import Server, environment

pytestmark = pytest.mark.system

LOGIN = {"username": "anyone", "password": "sesame"}
PROMPTLY = 15_000  # milliseconds, on a busy machine


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("live")) as server:
        yield server


@pytest.fixture
def server(running):
    """With no streams."""
    while streams := running.http.get("/v1/streams", params={"limit": 1000}).json()["streams"]:
        for stream in streams:
            running.http.delete(f"/v1/streams/{stream['key']}").raise_for_status()
    return running


def send(server, *frames):
    frame = pd.concat(frames)
    events = frame.assign(time=frame["time"].map(pd.Timestamp.isoformat)) if "time" in frame else frame
    assert not server.batch(events.to_dict("records")).raise_for_status().json().get("errors")


def shown(page):
    return page.locator("#name .key")


def test_a_restart_during_an_incident_keeps_its_charts_and_times(visit, tmp_path):
    frame = falling(metric(900), 800, 850)
    with Server(tmp_path) as server:
        send(server, frame[:820])
        page = visit(server.url + "/")
        expect(page.locator("h1")).to_contain_text("down since 2026-03-02 13:20 UTC")
        before = page.inner_text("#alerts"), drawn(page, "value").to_dict()

        page.mouse.wheel(0, 5000)
        assert server.stop() == 0
        expect(page.locator("#connection")).to_contain_text("does not answer")
        expect(page.locator("#connection")).to_be_in_viewport()
        server.start()
        expect(page.locator("#connection")).to_contain_text("Updated")
        page.reload()
        assert_drawn(page)
        assert (page.inner_text("#alerts"), drawn(page, "value").to_dict()) == before

        send(server, frame[820:])
        server.kill()
        server.start()
        expect(page.locator("h1")).to_contain_text("a fall, from 2026-03-02 13:20 to 14:")
        assert drawn(page, "value").to_dict() == frame.set_index("time")["y"].to_dict()


def test_events_without_times_and_late_labels_get_the_clocks_times(visit, server):
    values, began = falling(metric(460), 400, 460)["y"].tolist(), pd.Timestamp.now("UTC").floor("s")
    for first in range(0, 460, 20):
        rows = range(first, first + 20)
        server.batch([{"key": "untimed", "y": values[row]} for row in rows]).raise_for_status()
        for row in rows:
            server.post("late", "predict", id=row, prediction=50).raise_for_status()
        for row in reversed(rows):
            server.post("late", "label", id=row, y=values[row]).raise_for_status()
    for key in ("untimed", "late"):
        page = visit(f"{server.url}/#stream={key}", timezone_id="Asia/Tokyo")
        expect(page.locator("#target .xtitle")).to_have_text("time (UTC)")
        onset = pd.Timestamp(page.locator("#alerts button").first.inner_text().removeprefix("since "))
        assert began <= onset <= pd.Timestamp.now("UTC")


def test_one_time_out_of_order_leaves_the_clock_times(visit, server):
    frame = falling(metric(460, step="1s"), 400, 460)
    frame.loc[[100, 101], "time"] = frame.loc[[101, 100], "time"].to_numpy()
    send(server, frame)
    page = visit(server.url + "/")
    expect(page.locator("#alerts button").first).to_have_text("since 2026-03-02 00:06:40 UTC")
    assert drawn(page, "value").to_dict() == frame.set_index("time")["y"].to_dict()


def test_a_paused_service_is_noticed_and_updates_resume_promptly(visit, server):
    frame = falling(metric(830), 800, 830)
    send(server, frame[:800])
    page = visit(server.url + "/")
    expect(page.locator("h1")).to_contain_text("All is well")
    server.process.send_signal(signal.SIGSTOP)
    try:
        resume_at = time.monotonic() + 12
        expect(page.get_by_role("alert")).to_contain_text("out of date")
        time.sleep(max(resume_at - time.monotonic(), 0))
    finally:
        server.process.send_signal(signal.SIGCONT)
    expect(page.locator("#connection")).to_contain_text("Updated")
    send(server, frame[800:])
    expect(page.locator("h1")).to_contain_text("has been down", timeout=PROMPTLY)


def test_the_screen_matches_the_address_through_back_and_reload(visit, server):
    send(server, *(metric(5, key) for key in ("api", "cart-1", "cart-2")))
    page = visit(server.url + "/")
    expect(shown(page)).to_have_text("api")
    page.fill("#search", "cart ")
    expect(page.locator("#streams .key")).to_have_text(["cart-1", "cart-2"])
    page.get_by_title("cart-2").click()
    expect(shown(page)).to_have_text("cart-2")
    assert page.url.endswith("stream=cart-2")
    for step in (page.go_back, page.reload):
        step()
        assert "stream=" not in page.url
        expect(shown(page)).to_have_text("cart-1")
        expect(page.locator("#search")).to_have_value("cart ")
    page.go_forward()
    expect(shown(page)).to_have_text("cart-2")
    server.http.delete("/v1/streams/cart-2").raise_for_status()
    expect(page.locator("#empty")).to_have_text('There is no such stream as "cart-2".')


def test_an_open_page_shows_that_other_streams_have_begun_to_page(visit, server):
    frames = [metric(830, "calm"), falling(metric(830, "cart", seed=1), 800, 830)]
    send(server, *(frame[:800] for frame in frames))
    following, chosen = visit(server.url + "/"), visit(server.url + "/#stream=calm")
    expect(shown(following)).to_have_text("calm")
    expect(following.locator("#summary")).to_have_text("Of 2 streams, none is alerting.")
    expect(shown(chosen)).to_have_text("calm")
    chosen.mouse.wheel(0, 5000)
    send(server, *(frame[800:] for frame in frames))
    expect(following.locator("h1")).to_contain_text("has been down")
    expect(chosen.locator("#summary.paging")).to_have_text("Of 2 streams, 1 is paging. cart")
    expect(chosen.locator("#summary")).to_be_in_viewport()
    expect(chosen).to_have_title("(1) live · online")
    expect(shown(chosen)).to_have_text("calm")
    chosen.click("#summary button")
    expect(shown(chosen)).to_have_text("cart")


def test_a_firing_incident_opens_close_up_and_a_zoom_on_it_follows_new_events(visit, server):
    frame = falling(metric(5100), 5000, 5100)
    send(server, frame[:5020])
    page = visit(server.url + "/")
    expect(page.locator(".hint")).to_contain_text("Zoomed in on the incident")
    assert frame["time"][4700] < times_shown(page)[0] < frame["time"][4950]
    page.click("#alerts button")
    send(server, frame[5020:])
    until(page, lambda: times_shown(page)[1] >= frame["time"][5099])
    page.get_by_text("Reset zoom").click()
    assert times_shown(page)[0] == frame["time"][0]


def test_a_refresh_loses_no_click_and_no_zoom(visit, server):
    send(server, metric(400, "api"), metric(400, "cart"))
    page = visit(server.url + "/")
    page.get_by_title("cart").hover()
    page.mouse.down()
    server.post("cart", "observe", y=50).raise_for_status()
    with page.expect_response(lambda response: "/live" in response.url and "401 events" in response.text()):
        pass
    page.wait_for_timeout(300)
    page.mouse.up()
    expect(shown(page)).to_have_text("cart")

    drag(page, spot(page, 0.4), spot(page, 0.8))
    zoomed = axis_range(page)
    server.post("cart", "observe", y=50).raise_for_status()
    expect(page.locator("#figures dd").first).to_have_text("402")
    assert axis_range(page) == zoomed


def test_a_long_list_says_where_it_stops(visit, tmp_path):
    with Server(tmp_path) as server:
        server.batch([{"key": f"pod-{n}", "y": 1} for n in range(1100)]).raise_for_status()
        page = visit(server.url + "/")
        for rows in (100, 200, 400, 800, 1000):
            page.click("#more")
            expect(page.locator("#streams button")).to_have_count(rows)
        expect(page.locator("#cap")).to_have_text(
            "Only the worst 1,000 are listed. Search to find the others."
        )
        page.fill("#search", "pod-1099")
        page.press("#search", "Enter")
        expect(page).to_have_url(re.compile("stream=pod-1099"))


def test_behind_a_token_the_login_and_the_empty_pages_command_work(visit, tmp_path):
    with Server(tmp_path, ONLINE_TOKEN="sesame") as server:
        assert [httpx.get(server.url + path).status_code for path in ("/", "/live")] == [401, 401]
        refused = visit(server.url + "/", http_credentials=LOGIN | {"password": "wrong"})
        expect(refused.locator("body")).to_contain_text("token")
        assert "{" not in refused.inner_text("body")

        server.http.headers["authorization"] = "Bearer sesame"
        tag = server.http.get("/").headers["etag"]
        assert server.http.get("/", headers={"if-none-match": tag}).status_code == 304

        page = visit(
            server.url + "/", http_credentials=LOGIN, permissions=["clipboard-read", "clipboard-write"]
        )
        page.get_by_role("button", name="Copy").click()
        command = page.evaluate("navigator.clipboard.readText()")
        run(command, shell=True, env=environment(ONLINE_TOKEN="sesame"), check=True, capture_output=True)
        expect(shown(page)).to_have_text("demo")

        rows = regression([KEY]).itertuples(index=False)
        server.batch([{"key": key, "x": {FEATURE: x}, "y": y} for key, x, y in rows]).raise_for_status()
        for page in (page, visit(server.url + "/", 360, http_credentials=LOGIN)):  # noqa: B020
            assert_text_stays_text(page)
            assert_drawn(page)


def test_the_page_works_behind_a_proxy_with_a_path_prefix(visit, server):
    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            known = self.path.startswith("/tools/online/")
            answer = (
                server.http.get(self.path.removeprefix("/tools/online")) if known else httpx.Response(404)
            )
            self.send_response(answer.status_code)
            self.send_header("content-type", answer.headers.get("content-type", "text/plain"))
            self.end_headers()
            self.wfile.write(answer.content)

    with ThreadingHTTPServer(("127.0.0.1", 0), Proxy) as proxy:
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{proxy.server_port}/tools/online/"
        try:
            page = visit(url)
            expect(page.locator("#empty pre")).to_contain_text(f"{url}v1/streams/demo/observe")
            send(server, metric(400, "api"), metric(400, "a b"))
            page.get_by_title("a b").click()
            expect(page).to_have_url(f"{url}#stream=a+b")
            expect(shown(page)).to_have_text("a b")
            assert_drawn(page)
        finally:
            proxy.shutdown()


def test_try_it_out_works_for_a_batch_and_twice_for_one_event(visit, server):
    def events():
        return server.metric("online_fleet_events_total")

    page = visit(server.url + "/docs")
    for path, tries in {"/v1/events": 1, "/v1/streams/{key}/observe": 2}.items():
        route = page.locator(".opblock-post", has=page.locator(f'[data-path="{path}"]'))
        route.locator(".opblock-summary-control").click()
        route.get_by_role("button", name="Try it out").click()
        for _ in range(tries):
            before = events()
            with page.expect_response(lambda response: response.request.method == "POST") as answer:
                route.get_by_role("button", name="Execute").click()
            assert answer.value.status == 200, (answer.value.request.post_data, answer.value.text())
            until(page, lambda before=before: events() > before)
