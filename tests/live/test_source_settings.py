import pytest

from online.cli import main
from online.service.settings import load_settings


@pytest.mark.parametrize(
    ("toml", "cause"),
    [
        ("[sources.a]\nkind = 'prometheus'\nurl = 'http://u:hunter2@h'", "sources.a.query: Field required"),
        ("[sources.a]\nurl = 'http://u:hunter2@h'", "sources.a.kind must be"),
        ("[sources.a]\nkind = 'file'\npath = 'a'\ntarget = 'y'\ntimezone = 'Mars'", "sources.a.timezone"),
        ("[[sources]]\ntoken = 'hunter2'", "a table with a name"),
        ("[sources.a]\nkind = 'kafka'\nproperties = 'sasl.password=hunter2'", "sources.a.properties"),
        ("[sources.a]\nkind = 'kafka'\npassword = 'hunter2'", "sources.a.password: unknown setting"),
    ],
)
def test_a_wrong_source_is_named_without_its_credentials(tmp_path, toml, cause):
    (config := tmp_path / "online.toml").write_text(toml)
    with pytest.raises(ValueError, match=cause) as error:
        load_settings(config)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("--query up", "--query needs --prometheus"),
        ("--prometheus 127.0.0.1:1", "needs a --query"),
        ("--prometheus 127.0.0.1:1 --query up --target y", "no columns"),
        ("--prometheus 127.0.0.1:1 --query up --step soon", "step: must be seconds, or a duration"),
        ("--prometheus 127.0.0.1:1 --query up --feature-query load{a='b'}", "NAME=PROMQL"),
        ("events.csv --once", "--once needs"),
    ],
)
def test_wrong_flags(arguments, cause):
    with pytest.raises(SystemExit, match=cause):
        main(["run", *arguments.split()])
