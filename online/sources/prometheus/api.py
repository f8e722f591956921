"""Prometheus's HTTP query API."""

import re
import ssl
from base64 import b64encode
from collections.abc import Callable
from typing import Any

import httpx
from pydantic_core import from_json

from online.sources.base import SourceError
from online.sources.prometheus.settings import PrometheusSettings

MAX_ANSWER_BYTES = 64 << 20
MAX_REDIRECTS = 5
_LONGEST_GET = 2000  # characters of a query; proxies limit a URL, and some allow no POST
_CONNECT_SECONDS = 10.0

# Thanos and VictoriaMetrics would otherwise answer without a store that is away. Prometheus ignores these.
_WHOLE = {"partial_response": "false", "deny_partial_response": "1"}
# Other warnings tell of a store or a remote read that failed. The last means that none holds so old a time.
_HARMLESS_WARNING = re.compile(r"PromQL (info|warning)|No StoreAPIs matched")
# Servers give one status for these and for a store that is away, so only their words tell them apart.
_BAD_SAMPLES = re.compile(
    "many-to-many|multiple matches for labels|same labelset|duplicate (output |time )*(time)?series|too many samples"
)
_TOO_MUCH = re.compile("exceed|timed out|too many points|cannot select more than|not enough memory")
_VICTORIA_PREAMBLE = re.compile(
    r'^error when executing query=".*?" (on|for) .*?\): (cannot execute query: )?'
)


class Unavailable(SourceError):
    """The same request may work later."""


class TooMuch(Unavailable):
    """A shorter range may work."""


class BadSamples(TooMuch):
    """The samples of some step make the query fail, as when a join is many-to-many. Other steps may work."""


def server_url(text: str) -> httpx.URL:
    """No message here quotes the URL, since it may hold a password."""
    try:
        url = httpx.URL(text.strip() if "://" in text else f"http://{text.strip()}")
    except httpx.InvalidURL:
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or "@" in url.path or url.query or url.fragment:
        raise SourceError(
            "The Prometheus URL must look like http://host:9090 or https://user:password@host/prefix, with "
            "nothing after a ? or #. In a password, write / as %2F, ? as %3F and # as %23."
        )
    return url


class Api:
    """Adds the credentials that it uses to `secrets`, which `scrub` takes out of what the server says."""

    def __init__(
        self, settings: PrometheusSettings, secrets: set[str], scrub: Callable[[object], str]
    ) -> None:
        self._settings, self._secrets, self._scrub = settings, secrets, scrub
        given = server_url(settings.url.get_secret_value())
        if sum(map(bool, (given.userinfo, settings.token, settings.token_file))) > 1:
            raise SourceError("Give Prometheus only one of a user in the URL, a token and a token file.")
        prefix = re.sub(r"/*(/api/v1(/query(_range)?)?|/graph|/query)?/*$", "", given.path, count=1)
        self.url = str(given.copy_with(username=None, password=None, path=prefix)).rstrip("/")
        self._basic = ""
        if given.userinfo:
            self._basic = b64encode(f"{given.username}:{given.password}".encode()).decode()
            secrets.update((self._basic, given.password or given.username))
        self._headers()
        try:
            context = ssl.create_default_context(cafile=settings.ca_file)
            if settings.cert_file:
                context.load_cert_chain(settings.cert_file, settings.key_file)
        except OSError as error:
            raise SourceError(f"A certificate or key for Prometheus cannot be read: {error}") from None
        timeout = httpx.Timeout(settings.timeout, connect=min(_CONNECT_SECONDS, settings.timeout))
        self._client = httpx.Client(verify=context, timeout=timeout)

    def close(self) -> None:
        self._client.close()

    def settled(self) -> float:
        """The time up to which samples are in. By our own clock, the last ones might be read again as new."""
        data = self._ask("query", {"query": "time()"})["data"]
        try:
            # VictoriaMetrics gives a vector, whose value is held back by its own wait for late samples.
            now, evaluated = (
                data["result"][0]["value"] if data.get("resultType") == "vector" else data["result"]
            )
            return min(float(now) - self._settings.delay, float(evaluated))
        except (LookupError, TypeError, ValueError):
            raise Unavailable(f"{self.url} did not answer the query time() with a time.") from None

    def range(self, query: str, first: int, last: int) -> dict[str, Any]:
        """Times are in milliseconds."""
        form = {"query": query, "start": f"{first / 1000:.3f}", "end": f"{last / 1000:.3f}"}
        # VictoriaMetrics moves the ends of a range that it may cache.
        form |= {"step": f"{self._settings.step_milliseconds / 1000:.3f}", "nocache": "1"}
        if self._settings.allow_partial:
            return self._ask("query_range", form)
        answer = self._ask("query_range", form | _WHOLE)
        warnings = [text for text in answer.get("warnings") or () if not _HARMLESS_WARNING.search(str(text))]
        if warnings or answer.get("isPartial"):
            cause = self._scrub(warnings[0]) if warnings else "a store is away"
            raise Unavailable(f"{self.url} gave only a part of the data (allow_partial takes that): {cause}.")
        return answer

    def _headers(self) -> dict[str, str]:
        settings = self._settings
        headers = {name: value.get_secret_value().strip() for name, value in settings.headers.items()}
        self._secrets.update(part for value in headers.values() for part in value.split() if len(part) > 7)
        try:
            token = settings.token_file.read_text(errors="replace") if settings.token_file else ""
        except OSError as error:
            raise Unavailable(f"The token file for Prometheus cannot be read: {error.strerror}.") from None
        if token := (settings.token.get_secret_value() if settings.token else token).strip():
            self._secrets.add(token)
        if token or self._basic:
            headers["Authorization"] = f"Bearer {token}" if token else f"Basic {self._basic}"
        for name, value in headers.items():
            if not re.fullmatch(r"[\w-]+", name, re.ASCII) or not (value.isascii() and value.isprintable()):
                raise SourceError(
                    "A token or header for Prometheus holds a line break or is not plain ASCII."
                )
        return headers

    def _ask(self, endpoint: str, form: dict[str, str]) -> dict[str, Any]:
        try:
            response, body = self._fetch(httpx.URL(f"{self.url}/api/v1/{endpoint}"), form)
        except httpx.ReadTimeout:
            raise TooMuch(
                f"Prometheus at {self.url} did not answer within {self._settings.timeout:g} s."
            ) from None
        except httpx.HTTPError as error:
            raise Unavailable(f"Prometheus at {self.url} cannot be reached: {self._scrub(error)}.") from None
        try:
            answer = from_json(body)
        except ValueError:
            answer = None
        answer, status = answer if isinstance(answer, dict) else {}, response.status_code
        if status == httpx.codes.OK and answer.get("status") == "success" and "data" in answer:
            return answer
        cause = str(answer.get("error", ""))
        said = self._scrub(_VICTORIA_PREAMBLE.sub("", cause))
        if status in (httpx.codes.UNAUTHORIZED, httpx.codes.FORBIDDEN):
            raise Unavailable(f"Prometheus at {self.url} wants other credentials (HTTP {status}).")
        if status != httpx.codes.BAD_REQUEST and _BAD_SAMPLES.search(cause):
            raise BadSamples(f"Prometheus cannot work out {self._scrub(form['query'])!r}: {said}.")
        if status == httpx.codes.GATEWAY_TIMEOUT or _TOO_MUCH.search(said):
            raise TooMuch(f"Prometheus found the query too large: {said or 'it timed out'}.")
        if status in (httpx.codes.BAD_REQUEST, httpx.codes.UNPROCESSABLE_ENTITY) and said:
            # Only 400 is sure to mean a wrong query.
            kind = SourceError if status == httpx.codes.BAD_REQUEST else Unavailable
            raise kind(f"Prometheus refused the query {self._scrub(form['query'])!r}: {said}.")
        raise Unavailable(f"{self.url} answered HTTP {status}: {said or 'not a Prometheus query result'}.")

    def _fetch(self, url: httpx.URL, form: dict[str, str]) -> tuple[httpx.Response, bytearray]:
        long = len(form["query"]) > _LONGEST_GET
        options: dict[str, Any] = {"data" if long else "params": form, "headers": self._headers()}
        for _ in range(MAX_REDIRECTS):
            with self._client.stream("POST" if long else "GET", url, **options) as response:
                if not response.has_redirect_location:
                    body = bytearray()
                    for piece in response.iter_bytes():
                        body += piece
                        if len(body) > MAX_ANSWER_BYTES:
                            raise TooMuch(f"Prometheus sent more than {MAX_ANSWER_BYTES >> 20} MiB at once.")
                    return response, body
            target = url.join(response.headers["location"])
            if (target.scheme, target.netloc) != (url.scheme, url.netloc):
                raise Unavailable(
                    f"{self.url} redirects to {self._scrub(f'{target.scheme}://{target.netloc.decode()}')}. "
                    "Nothing is sent to another server; if that is your Prometheus, give its URL."
                )
            url = target.copy_with(username=None, password=None)
        raise Unavailable(f"{self.url} redirects more than {MAX_REDIRECTS} times.")
