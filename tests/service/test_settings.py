import subprocess

import pytest

from online.service.settings import load_settings
from tests.service.harness import Server, environment


def test_flags_beat_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    (config := tmp_path / "online.toml").write_text(
        '\ufeffport = 1\nalpha = 1.5\nlags = 2\nbounds = [0, inf]\n[overrides."web-*"]\nlags = 9\nbounds = [-inf, 5]'
    )
    for name, value in {"PORT": "2", "LAGS": "4", "CATEGORICAL": '["hour"]', "SERVICE_HOST": "set"}.items():
        monkeypatch.setenv(f"ONLINE_{name}", value)
    settings = load_settings(config, port=3, host=None)
    assert (settings.port, settings.lags, settings.alpha, settings.host) == (3, 4, 1.5, "127.0.0.1")
    assert (settings.categorical, settings.bounds) == (("hour",), (0, None))
    web = settings.for_fleet().for_streams("web-*")
    assert (web.lags, web.bounds) == (9, (None, 5))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("alfa = 1", "unknown setting 'alfa'"),
        ("alpha = 3", "between 1 and 2"),
        ("token = 12345", "^the token must be text, in quotes$"),
        ("port = ", "not valid TOML"),
        ('[overrides."a*"]\nport = 1', "unknown setting 'port'"),
        ('[sources.a]\nkind = "file"\npath = "a"\ntarget = "y"\ntaget = "y"', "taget"),
    ],
)
def test_a_wrong_setting_is_an_error(tmp_path, text, message):
    (tmp_path / "online.toml").write_text(text)
    with pytest.raises(ValueError, match=message):
        load_settings(tmp_path / "online.toml")


@pytest.mark.parametrize("service", ["ONLINE", "ONLINE_STORE"])
def test_the_links_that_kubernetes_sets_are_not_settings(tmp_path, monkeypatch, service):
    address = "tcp://10.0.0.1:80"
    links = {"SERVICE_HOST": "10.0.0.1", "SERVICE_PORT_HTTP": "80", "PORT": address, "PORT_80_TCP": address}
    for name, value in links.items():
        monkeypatch.setenv(f"{service}_{name}", value)
    (config := tmp_path / "online.toml").write_text("port = 9")
    assert (load_settings().port, load_settings(config).port) == (8000, 9)


def test_a_list_in_the_environment_is_explained(monkeypatch):
    monkeypatch.setenv("ONLINE_ALLOWED_HOSTS", "a.example,b.example")
    with pytest.raises(ValueError, match=r"allowed_hosts.*JSON"):
        load_settings()


def test_a_refusal_to_start_is_one_line(tmp_path):
    run = subprocess.run(Server(tmp_path).command(), env=environment(ONLINE_ALFA="1"), capture_output=True)
    assert run.returncode != 0
    assert len(run.stderr.splitlines()) == 1
    assert b"unknown setting ONLINE_ALFA" in run.stderr
