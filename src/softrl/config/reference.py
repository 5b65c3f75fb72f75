"""Renders the settings with their field descriptions, for `--show` and for the reference page.

python -m softrl.config.reference > docs/settings-reference.md
"""

import json
import textwrap
from typing import Any

from softrl.agents import Agent
from softrl.config.compose import build_config
from softrl.config.groups import list_options
from softrl.config.schema import Config
from softrl.config.yaml_files import format_yaml
from softrl.settings import Settings

HEADER = """# Settings reference

`python -m softrl.config.reference` generates this page from the fields' descriptions.
[Settings](settings.md) explains how to set them."""


def get_descriptions(settings_class: type[Settings]) -> dict[str, str]:
    """A field that only changes its default keeps the description of its base class."""
    bases = [base for base in reversed(settings_class.__mro__) if issubclass(base, Settings)]
    return {
        name: field.description
        for base in bases
        for name, field in base.model_fields.items()
        if field.description
    }


def format_described_config(config: Config) -> str:
    """Return `config` as YAML, with each setting's description in a comment."""
    sections = _get_sections() | {"agent": config.agent_class.Settings}
    text = ""
    for name, value in config.model_dump(mode="json").items():
        if name in sections:
            entries = (_format_entry(key, item, sections[name]) for key, item in value.items())
            text += f"{name}:\n{textwrap.indent(''.join(entries), '  ')}"
        else:
            text += _format_entry(name, value, Config)
    return text


def format_reference() -> str:
    defaults, sections = build_config({}).model_dump(mode="json"), _get_sections()
    tables = {
        "The run": _format_table(Config, {k: v for k, v in defaults.items() if k not in (*sections, "agent")})
    }
    tables |= {f"`{name}.*`": _format_table(cls, defaults[name]) for name, cls in sections.items()}
    shared = Agent.Settings.parse({}).model_dump(mode="json")
    tables["`agent.*`"] = _format_table(Agent.Settings, shared)
    for name in list_options("agent"):
        config = build_config({"agent": name})
        own = {key: value for key, value in config.agent_settings.items() if shared.get(key, ...) != value}
        tables[f"`agent={name}` adds or changes"] = _format_table(config.agent_class.Settings, own)
    return "\n\n".join([HEADER, *(f"## {title}\n\n{table}" for title, table in tables.items())])


def _get_sections() -> dict[str, type[Settings]]:
    fields = Config.model_fields.items()
    return {name: type(field.default) for name, field in fields if isinstance(field.default, Settings)}


def _format_entry(name: str, value: Any, settings_class: type[Settings]) -> str:
    lines = textwrap.wrap(get_descriptions(settings_class).get(name, ""), 100)
    return "".join(f"# {line}\n" for line in lines) + format_yaml({name: value})


def _format_table(settings_class: type[Settings], defaults: dict[str, Any]) -> str:
    descriptions = get_descriptions(settings_class)
    rows = [
        f"| `{name}` | `{json.dumps(value).replace('"', '')}` | {descriptions[name]} |"
        for name, value in defaults.items()
    ]
    return "\n".join(["| Setting | Default | Meaning |", "|---|---|---|", *rows])


if __name__ == "__main__":
    print(format_reference())
