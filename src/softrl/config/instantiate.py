"""Creates the callbacks and loggers that a config names with `_target_`."""

import inspect
from pathlib import Path
from typing import Any

import hydra
from hydra.errors import HydraException
from lightning_utilities import apply_to_collection
from omegaconf.errors import OmegaConfBaseException

from softrl.errors import SoftRLError


def instantiate_entries[Base](
    section: str, entries: dict[str, Any], base: type[Base], run_directory: Path
) -> list[Base]:
    """Skip an entry that is None. A `save_dir` parameter defaults to the run directory."""
    instances = []
    for name, entry in entries.items():
        if entry is None:
            continue
        try:
            target = hydra.utils.get_object(entry["_target_"])
            defaults = (
                {"save_dir": str(run_directory)} if "save_dir" in inspect.signature(target).parameters else {}
            )
            literal = apply_to_collection(defaults | entry, str, _protect_text)
            instances.append(hydra.utils.instantiate(literal, _convert_="all"))
        except (HydraException, OmegaConfBaseException, ImportError, TypeError, ValueError) as error:
            cause = error.__cause__ or error
            raise SoftRLError(f"{section}.{name}: cannot create {entry['_target_']}: {cause}") from error
        if not isinstance(instances[-1], base):
            raise SoftRLError(f"{section}.{name}: {entry['_target_']} is not a Lightning {base.__name__}.")
    return instances


def _protect_text(text: str) -> Any:
    """OmegaConf would interpolate `${...}`. It leaves bytes unchanged, and `str` decodes them."""
    return {"_target_": "builtins.str", "_args_": [text.encode(), "utf-8"]} if "${" in text else text
