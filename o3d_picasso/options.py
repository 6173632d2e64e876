"""Typed options from YAML and the command line, with errors that say what to change."""

import dataclasses
from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any, get_args, get_origin

from pydantic import ConfigDict, TypeAdapter, ValidationError

from o3d_picasso.errors import InputError


def parse[Options](kind: type[Options], values: Mapping[str, Any], section: str) -> Options:
    """Builds the dataclass `kind` from `values`, which `section` names in messages."""
    try:
        # A dataclass takes its configuration from the type around it.
        adapter = TypeAdapter(tuple[kind], config=ConfigDict(allow_inf_nan=False))  # type: ignore[valid-type]
        return adapter.validate_python([_normalised(kind, values, section)])[0]
    except ValidationError as error:
        raise InputError("; ".join(_explain(fault, section) for fault in error.errors())) from None


def plain(options: Any) -> dict[str, Any]:
    """A dataclass as dictionaries, lists and scalars, which `parse` reads back."""
    return TypeAdapter(type(options)).dump_python(options, mode="json")


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(result.get(key), Mapping)
        result[key] = merged(result[key], value) if nested else value
    return result


def differences(old: Mapping[str, Any], new: Mapping[str, Any], prefix: str = "") -> list[str]:
    found = []
    for key in sorted({*old, *new}):
        before, after = old.get(key), new.get(key)
        if isinstance(before, Mapping) and isinstance(after, Mapping):
            found += differences(before, after, f"{prefix}{key}.")
        elif before != after:
            found.append(f"{prefix}{key} was {before} and is now {after}")
    return found


def suggestion(word: str, known: Any) -> str:
    close = get_close_matches(str(word).lower(), {name.lower(): name for name in known}, 1)
    if close:
        return f"Did you mean {next(name for name in known if name.lower() == close[0])}?"
    return f"The choices are {', '.join(known)}."


def _paths(kind: Any, section: str) -> list[str]:
    return [
        path
        for field in dataclasses.fields(kind)
        for path in (
            f"{section}.{field.name}",
            *(
                _paths(field.type, f"{section}.{field.name}")
                if dataclasses.is_dataclass(field.type)
                else ()
            ),
        )
    ]


def _normalised(kind: Any, values: Any, section: str) -> dict[str, Any]:
    """Rejects unknown keys, and reads the lists and nulls that a command line leaves as text."""
    if not isinstance(values, Mapping):
        raise InputError(f"{section} must be a section of options, not {values!r}")
    fields: dict[str, Any] = {field.name: field for field in dataclasses.fields(kind)}
    kinds = {name: field.type for name, field in fields.items()}
    result = {}
    for key, value in values.items():
        path = f"{section}.{key}"
        if key not in kinds:
            names = [name.removeprefix(f"{section}.") for name in _paths(kind, section)]
            raise InputError(f"unknown option {path}. {suggestion(key, names)}")
        if dataclasses.is_dataclass(kinds[key]):
            value = _normalised(kinds[key], {} if value is None else value, path)
            value = vars(fields[key].default_factory()) | value
        elif value == "null" and type(None) in get_args(kinds[key]):
            value = None
        elif _takes_list(kinds[key]) and isinstance(value, str | int | float):
            value = _as_list(str(value))
        elif isinstance(value, int | float) and str in (kinds[key], *get_args(kinds[key])):
            value = str(value)  # the script turns a folder named 2027 into a number
        elif isinstance(value, list | tuple) and _takes_words(kinds[key]):
            value = [str(item) if isinstance(item, int) else item for item in value]
        result[key] = value
    return result


def _takes_words(kind: Any) -> bool:
    return tuple[str, ...] in (kind, *get_args(kind))


def _takes_list(kind: Any) -> bool:
    return any(get_origin(each) in (tuple, list) for each in (kind, *get_args(kind)))


def _as_list(text: str) -> list[str]:
    items = text[1:-1] if text.startswith("[") and text.endswith("]") else text
    return [item.strip(" '\"") for item in items.split(",") if item.strip()]


def _explain(fault: Any, section: str) -> str:
    path = ".".join([section, *(str(part) for part in fault["loc"] if isinstance(part, str))])
    if fault["type"] == "value_error":
        return f"{path}: {fault['ctx']['error']}"
    given = "" if fault["type"] == "missing" else f", not {fault['input']!r}"
    return f"{path}: {fault['msg'][0].lower()}{fault['msg'][1:]}{given}"
