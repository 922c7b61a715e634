"""Python data as the text of a libconfig file."""

from collections.abc import Mapping
from pathlib import Path

ESCAPES = {ord('"'): '\\"', ord("\\"): "\\\\"} | {code: f"\\x{code:02x}" for code in range(32)}


def _value(value: object) -> str:
    match value:
        case bool():
            return str(value).lower()
        case int():
            return str(value) if abs(value) < 1 << 31 else f"{value}L"
        case float():
            return repr(value)
        case str() | Path():
            return f'"{str(value).translate(ESCAPES)}"'
        case Mapping():
            return f"{{ {' '.join(dumps(value).splitlines())} }}"
        case list() | tuple() if any(isinstance(item, Mapping) for item in value):
            return "(\n  " + ",\n  ".join(map(_value, value)) + "\n)"
        case list() | tuple():
            return f"[{', '.join(map(_value, value))}]"
    raise TypeError(f"libconfig has no type for {value!r}")


def dumps(settings: Mapping[str, object]) -> str:
    """A setting whose value is None is left out."""
    return "".join(f"{n} = {_value(v)};\n" for n, v in settings.items() if v is not None)
