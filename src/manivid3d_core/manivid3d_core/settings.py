"""Typed settings: declared once, then filled from a YAML file and `KEY=VALUE` overrides."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import pydantic
import yaml
from pydantic.fields import FieldInfo

from manivid3d_core.errors import InputError, unknown_name
from manivid3d_core.storage import Format, read_bytes

CONFIG = Format("config", 1)


class Settings(pydantic.BaseModel):
    """Immutable settings that refuse unknown names. A field's docstring is its description."""

    model_config = pydantic.ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, use_attribute_docstrings=True
    )

    @classmethod
    def parse(cls, values: Any, source: str = "settings") -> Self:
        """Validate nested `values`; an error names `source`, the setting and the value."""
        try:
            return cls.model_validate(values)
        except pydantic.ValidationError as error:
            fault = error.errors()[0]
            key = ".".join(map(str, fault["loc"]))
            found = "" if isinstance(fault["input"], dict) else f", not {fault['input']!r:.80}"
            reason = fault["msg"].removeprefix("Value error, ")
            raise InputError(f"{source}: {key}{': ' if key else ''}{reason}{found}") from None

    def leaves(self, prefix: str = "") -> Iterator[tuple[str, Any, FieldInfo]]:
        """The dotted name, value and declaration of every setting, nested ones too."""
        for name, field in type(self).model_fields.items():
            value = getattr(self, name)
            if isinstance(value, Settings):
                yield from value.leaves(f"{prefix}{name}.")
            else:
                yield prefix + name, value, field

    def updated(self, changes: Mapping[str, Any], source: str = "settings") -> Self:
        """A copy with `changes`, whose keys are dotted names."""
        known = [name for name, _, _ in self.leaves()]
        values = self.model_dump()
        for key, value in changes.items():
            if key not in known:
                nested = [name for name in known if name.endswith(f".{key}")]
                raise InputError(f"{source}: {unknown_name('setting', key, nested or known)}")
            *sections, leaf = key.split(".")
            target = values
            for section in sections:
                target = target[section]
            target[leaf] = value
        return self.parse(values, source)

    def configured(self, config: Path | None = None, overrides: Sequence[str] = ()) -> Self:
        """A copy with a config file applied, then `KEY=VALUE` overrides."""
        settings = self
        if config is not None:
            values = read_yaml(config)
            CONFIG.check_version(config, values.pop("version", 1))
            settings = settings.updated(dict(_flatten(values)), str(config))
        pairs = [override.partition("=") for override in overrides]
        for key, equals, _ in pairs:
            if not equals:
                raise InputError(f"--set takes KEY=VALUE, not {key!r}")
        return settings.updated({key.strip(): value.strip() for key, _, value in pairs}, "--set")


def read_yaml(path: Path) -> dict[Any, Any]:
    """The mapping in a YAML file of at most 1 MiB."""
    try:
        values = yaml.safe_load(read_bytes(path, 1 << 20))
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(values, dict | None):
        raise InputError(f"{path} must hold `name: value` lines")
    return values or {}


def _flatten(values: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value
