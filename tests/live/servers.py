"""Real servers with Prometheus's API, on loopback, behind a password."""

from contextlib import contextmanager

import httpx

from deploy.stack import open_metrics, running, write_blocks

PASSWORD = "open/sesame"
PASSWORD_HASH = "$2b$04$d1I6aphoydWSb8DTkOk.au3jvb86UcU7Tam2aUkTWxwAIK7.WgDcS"


def url_of(address):
    return f"http://sre:open%2Fsesame@{address}"


def prometheus(folder, address, samples=None):
    (folder / "prometheus.yml").write_text("global: {}")
    (folder / "web.yml").write_text(f"basic_auth_users: {{sre: '{PASSWORD_HASH}'}}")
    if samples:
        write_blocks(samples, folder / "data")
    command = [
        "prometheus",
        f"--config.file={folder / 'prometheus.yml'}",
        f"--web.config.file={folder / 'web.yml'}",
        f"--storage.tsdb.path={folder / 'data'}",
        f"--web.listen-address={address}",
        "--query.max-samples=15000",
    ]
    return running(command, f"{url_of(address)}/-/ready", folder / "prometheus.log")


@contextmanager
def victoria_metrics(folder, address, samples=None):
    command = [
        "victoria-metrics",
        f"-storageDataPath={folder / 'data'}",
        f"-httpListenAddr={address}",
        "-httpAuth.username=sre",
        f"-httpAuth.password={PASSWORD}",
        "-search.maxPointsPerTimeseries=3000",
    ]
    url = url_of(address)
    with running(command, f"{url}/health", folder / "victoria.log") as process:
        if samples:
            httpx.post(f"{url}/api/v1/import/prometheus", content=open_metrics(samples)).raise_for_status()
            httpx.get(f"{url}/internal/force_flush").raise_for_status()
        yield process


SERVERS = {"prometheus": prometheus, "victoria": victoria_metrics}
