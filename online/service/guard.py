"""Who may ask: the holder of the token, or without one a program on this machine; never a page of another site."""

from base64 import b64decode
from functools import lru_cache
from hmac import compare_digest
from html import escape
from urllib.parse import urlsplit

from online.service.bodies import Refusal
from online.service.settings import ServerSettings, is_loopback

Headers = dict[bytes, bytes]

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta name="color-scheme" content="light dark"><title>{title} · online</title>
<main style="font: 1rem/1.5 system-ui; max-width: 34rem; margin: 15vh auto; padding: 1rem">
<h1>{title}</h1><p>{text}</p></main></html>"""
_SIGN_IN = (
    "This service needs its token, the value of <code>ONLINE_TOKEN</code> where it runs. "
    '<a href="">Try again</a>, and give the token as the password, with any user name.'
)


@lru_cache(maxsize=64)
def _hostname(address: bytes) -> str:
    try:
        return urlsplit("//" + address.decode("latin-1")).hostname or ""
    except ValueError:
        return ""


@lru_cache(maxsize=64)
def _is_local(host: bytes) -> bool:
    return is_loopback(_hostname(host))


class Guard:
    def __init__(self, settings: ServerSettings) -> None:
        self._token = settings.token.get_secret_value().strip().encode() if settings.token else None
        self._addresses = {name.lower().encode() for name in settings.allowed_hosts} - {b""}
        self._allowed = set(map(_hostname, self._addresses)) - {""}

    def check(self, method: str, headers: Headers) -> None:
        host = headers.get(b"host", b"localhost")  # a browser always sends one
        if self._is_foreign(method, host, headers):
            raise Refusal(403, "requests from a web page on another origin are refused")
        if self._token is not None:
            offered = _offered_token(headers.get(b"authorization", b""))
            if not (offered and compare_digest(offered, self._token)):
                raise Refusal(401, "send the token as `Authorization: Bearer TOKEN`")
        # A page whose own name has been pointed at this machine is same-origin; only that name gives it away.
        elif not _is_local(host) and _hostname(host) not in self._allowed:
            raise Refusal(403, f"the host name {_hostname(host)!r:.100} is not loopback or in allowed_hosts")

    def _is_foreign(self, method: str, host: bytes, headers: Headers) -> bool:
        if site := headers.get(b"sec-fetch-site"):
            followed_link = method == "GET" and headers.get(b"sec-fetch-dest") == b"document"
            if site not in (b"same-origin", b"none") and not followed_link:
                return True
        if (origin := headers.get(b"origin")) is None:
            return False
        address = origin.partition(b"://")[2]
        return address != host and address not in self._addresses


def refusal_page(status: int, detail: str) -> bytes:
    """For a person in a browser."""
    title, text = (
        ("Sign in", _SIGN_IN) if status == 401 else ("Refused", f"Refused because {escape(detail)}.")
    )
    return _PAGE.format(title=title, text=text).encode()


def _offered_token(authorization: bytes) -> bytes:
    """A browser can give the token as the password of Basic authentication."""
    scheme, _, credentials = authorization.partition(b" ")
    if scheme.lower() == b"basic":
        try:
            return b64decode(credentials).partition(b":")[2]
        except ValueError:
            return b""
    return credentials.strip() if scheme.lower() == b"bearer" else b""
