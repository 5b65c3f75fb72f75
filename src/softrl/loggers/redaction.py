"""Removes secrets from values that are sent to an external service."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

REDACTED = "<redacted>"
# Matches hf_token, accessToken and API-KEY, but not max_tokens or info_keys.
SECRET_KEY = re.compile(
    r"(?i:token|passw(?:or)?ds?|passphrase|secrets?|credentials?|auth(?:orization)?|cookies?"
    r"|(?:api|access|private|license)[_-]?keys?)(?![a-z])"
)
SECRET_ASSIGNMENT = re.compile(rf"""({SECRET_KEY.pattern}[\w.-]*\\?["']?\s*[=:]).*""", re.DOTALL)
URL_USER_INFO = re.compile(r"(?<=://)[^/\s]+(?=@)")


def redact_secrets(value: Any) -> Any:
    """Return a copy of a string or a nested container, without the values under secret keys."""
    if isinstance(value, Mapping):
        return {
            key: REDACTED if item is not None and SECRET_KEY.search(str(key)) else redact_secrets(item)
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return _redact_sequence(value)
    if isinstance(value, str):
        # The syntax of the string is unknown, so the secret is assumed to extend to its end.
        return SECRET_ASSIGNMENT.sub(rf"\1{REDACTED}", URL_USER_INFO.sub(REDACTED, value))
    return value


def _redact_sequence(items: Sequence[Any]) -> list[Any]:
    """A sequence may be a command line, in which a secret follows an option such as --token."""
    return [
        REDACTED if _is_secret_option(previous) else redact_secrets(item)
        for previous, item in zip([None, *items], items, strict=False)
    ]


def _is_secret_option(item: Any) -> bool:
    return isinstance(item, str) and bool(re.fullmatch(r"--?[\w.-]+", item) and SECRET_KEY.search(item))
