"""Parsing of key=value arguments."""

import ast
import itertools
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import QuotedString
from hydra.errors import HydraException
from lightning_utilities import apply_to_collection

from softrl.config.yaml_files import MAX_DEPTH, TEXT_KEYS
from softrl.errors import SoftRLError


def parse_single_overrides(overrides: Sequence[str]) -> dict[str, Any]:
    choices = parse_overrides(overrides)
    for key, values in choices.items():
        if len(values) > 1:
            raise SoftRLError(f"{key} has several values. Add -m to sweep them, or write a list as [1,2].")
    return {key: values[0] for key, values in choices.items()}


def parse_overrides(overrides: Sequence[str]) -> dict[str, list[Any]]:
    """Return each key's values: one, or several for a sweep."""
    choices: dict[str, list[Any]] = {}
    for override in overrides:
        key, equals, text = override.lstrip("+").partition("=")
        if not equals or key.startswith("~"):
            raise SoftRLError(f"Cannot read {override!r}. Write a setting as key=value, without spaces.")
        choices.pop(key, None)  # a repeated key is merged at its last position
        choices[key] = [_parse_text(text)] if key in TEXT_KEYS else _parse_values(key, text)
    return choices


def expand_sweep(choices: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(choices, values, strict=True)) for values in itertools.product(*choices.values())]


def _parse_text(text: str) -> str | None:
    """Return `text` verbatim, so that a path or a name needs only the shell's quoting."""
    if text in ("null", "None"):
        return None
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] in "'\"" else text


def _parse_values(key: str, text: str) -> list[Any]:
    """Parse Hydra's grammar, or the `repr` of a list or dict, which is what `wandb agent` passes."""
    depths = itertools.accumulate((character in "[{(") - (character in "]})") for character in text)
    if max(depths, default=0) > MAX_DEPTH:
        raise SoftRLError(f"{key}: nesting exceeds the limit of {MAX_DEPTH} levels.")
    if text.startswith(("[", "{")):
        with suppress(SyntaxError, TypeError, ValueError):
            if repr(value := ast.literal_eval(text)) == text:
                return [value]
    argument = f"{key}={text}"
    try:
        override = OverridesParser.create().parse_override(argument)
        # Unlike `value()`, `_value` distinguishes quoted from unquoted text.
        values = list(override.sweep_iterator()) if override.is_sweep_override() else [override._value]
    except HydraException as error:
        reason = str(error).splitlines()[0]
        raise SoftRLError(f"Cannot read {argument!r}: {reason}. Quote text, as in \"key='a b'\".") from error
    return apply_to_collection(values, (str, QuotedString), _convert_string)


def _convert_string(value: str | QuotedString) -> str | None:
    if isinstance(value, QuotedString):
        return value.text
    return None if value == "None" else value
