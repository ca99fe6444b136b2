"""The host that a URL leads to."""

import contextlib
import ipaddress
import re
import socket
from urllib.parse import unquote

_CLEAN = re.compile(
    r"https?://(?:[\w.~%!$&'()*+,;=:-]*@)?([\w-]+(?:\.[\w-]+)*\.?|\[[0-9a-f:.]+\])(?::[0-9]*)?(?:[/?#][^\x00-\x1f]*)?",
    re.I | re.A,
)


def canonical(host: str) -> str:
    """One spelling for all the ways to write a name or an address."""
    with contextlib.suppress(UnicodeError):
        host = host[:1024].encode("idna").decode()
    host = host.lower().rstrip(".").strip("[]")
    with contextlib.suppress(ValueError):
        address = ipaddress.IPv6Address(host)
        return str(address.ipv4_mapped or address)
    with contextlib.suppress(OSError, ValueError):
        return socket.inet_ntoa(socket.inet_aton(host))
    return host


def certain_host(url: str) -> str | None:
    """The host, if this is a web address that every client reads in the same way."""
    match = _CLEAN.fullmatch(url)
    return canonical(match[1]) if match else None


def possible_hosts(url: str) -> set[str]:
    """Every host that some client might take from `url`."""
    rest = re.sub(
        r"^(?:https?:[/\\]*|[a-z][a-z0-9+.-]*://|//)", "", re.sub(r"[\t\r\n]", "", url.strip()), flags=re.I
    )
    hosts = set()
    for ends in (r"[/?#]", r"[/?#\\]"):
        host = re.split(ends, rest, maxsplit=1)[0].rpartition("@")[2]
        hosts.add(canonical(unquote(re.sub(r":[0-9]*$", "", host))))
    return hosts
