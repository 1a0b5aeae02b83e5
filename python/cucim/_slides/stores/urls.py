"""Telling URLs from paths, and keeping their secrets out of whatever is shown or stored."""

import hashlib
import os
import re
from urllib.parse import quote, unquote

_SCHEME = r"[a-zA-Z][\w+.-]{0,31}://"
# A password is not always escaped, so it may hold a slash. It is then told from a port.
_USER = r"[^\s/?#]*@|[^\s/?#:\[]*:(?!\d*[/?#:])[^\s@]{1,256}@"
# A query ends before the next link of a chain, and before a sentence's own punctuation.
_QUERY = rf"""(?:(?!::{_SCHEME})[^\s"<>])*[^\s"'<>:;,.)]"""
_PARTS = re.compile(rf"(?P<scheme>{_SCHEME})(?P<user>{_USER})?|(?P<mark>[?#])(?P<query>{_QUERY})")

# What grants access, and the dates and scopes that each new signature brings with it.
_GRANTS_ACCESS = re.compile(
    r"""x-(amz|goog|oss|ms|obs|bz)-.*|x-id|q-.*|response-.*|temp_url_.*|hdnt.
    |s[vspetri]|srt|spr|sip|sdd|ses|scid|sk[tesv]|sk[ot]id|s[au]oid|rsc[cdelt]
    |(.*[-_.])?(sig|pw|pwd|pass|exp|jwt|sas|otp|auth|policy|ticket|nonce|verify)
    |.*(signature|token|secret|passw|credential|authori[sz]|tempauth|expir|hmac|session).*
    |.*(access|api|auth|private|rl|sign).?(key|id).*|key-?(pair-id|name)""",
    re.IGNORECASE | re.VERBOSE,
)
_NAMES_OBJECT = re.compile(
    r"(version|file|slide|image|item|object|study|series)?[-_]?(id|uu?id|name|path)?"
    r"|generation|snapshot|revision|url",
    re.IGNORECASE,
)
_IS_NO_SECRET = re.compile(r".{0,7}|~[0-9a-f]{10}|.*\.[a-zA-Z]{2,7}/?")


def is_url(path: str) -> bool:
    """Whether `path` is a URL, or a chain of them such as ``zip://a.svs::s3://bucket/b.zip``."""
    return bool(re.match(rf"(\w+::)+\S|{_SCHEME}", path)) and not os.path.exists(path)


def without_secrets(text: str) -> str:
    """`text`, with no password, signature or token in any URL that it holds.

    What names the object stays, so each newly signed URL of an object gives the same text. A long
    value that might be either is replaced by a digest, which still tells two objects apart.
    """
    scheme = ""

    def cleaned(part: re.Match[str]) -> str:
        nonlocal scheme
        scheme = (part["scheme"] or scheme).lower()
        is_web = scheme.endswith(("http://", "https://"))
        if part["scheme"]:
            # Elsewhere, a name with no password may be that of a container, as it is in Azure.
            user = part["user"] or ""
            return part["scheme"] + ("" if is_web or ":" in user else user)
        if not scheme:
            return part[0]
        fields = (_field_without_secret(it, is_web) for it in part["query"].split("&"))
        kept = "&".join(filter(None, fields))
        return part["mark"] + kept if kept else ""

    return _PARTS.sub(cleaned, text) if "://" in text else text


def _field_without_secret(field: str, is_web: bool) -> str:
    name, equals, value = field.partition("=")
    if _GRANTS_ACCESS.fullmatch(unquote(name)):
        return ""
    if not (equals and value.strip("=")):  # in a bucket, a question mark may be part of a name
        return "" if is_web else field
    if "://" in (inner := unquote(value)):
        cleaned = without_secrets(inner)
        return field if cleaned == inner else f"{name}={quote(cleaned, safe='')}"
    if _NAMES_OBJECT.fullmatch(name) or _IS_NO_SECRET.fullmatch(value):
        return field
    return f"{name}=~{hashlib.sha256(value.encode(errors='replace')).hexdigest()[:10]}"
