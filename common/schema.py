"""Validating users' files with pydantic, with errors that name the key, its line and the cause."""

from collections.abc import Mapping
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import PydanticCustomError

from .errors import InputError, invalid_value, suggestion
from .text import interpret, line_of, lower_keys, normalize


def _number(value: object) -> object:
    """Read a number or a boolean, whether it is given as text, as a NumPy value or as it is."""
    return normalize(value if isinstance(value, str) else interpret(value))


def keyed(value: object) -> Any:
    """Put a mapping's keys in lower case.

    `None` becomes an empty mapping, because YAML reads an empty section as `None`.
    """
    if value is None:
        return {}
    return lower_keys(value.items()) if isinstance(value, Mapping) else value


Number = BeforeValidator(_number)
Lowercase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
Integer = Annotated[int, Field(strict=True), Number]
Count = Annotated[Integer, Field(ge=1, le=10**12)]
Amount = Annotated[float, Field(ge=0, strict=True), Number]
Fraction = Annotated[Amount, Field(le=1)]
Flag = Annotated[bool, Number]
Untyped = Annotated[dict[str, Any], BeforeValidator(interpret)]
"""Arguments for a user's own code.

Their types are unknown, so a value from a file becomes a number or a boolean if it looks like one.
"""
Kwargs = Annotated[Untyped, BeforeValidator(keyed)]


class Section(BaseModel):
    """An immutable section of a file. Keys may be in any letter case; unknown keys are errors."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, ser_json_inf_nan="constants")

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: object) -> object:
        data = keyed(data)
        if isinstance(data, dict):
            for key in data:
                if key not in cls.model_fields:
                    context = {
                        "key": [key],
                        "allowed": [*cls.model_fields],
                        "in": cls.section_of(key),
                    }
                    raise PydanticCustomError("unknown_key", "unknown key", context)
        return data

    @classmethod
    def section_of(cls, key: object) -> str | None:
        """Return the subsection that has `key`, for a user who wrote the key one level too high."""
        fields = cls.model_fields.items()
        sections = {name: f.default for name, f in fields if isinstance(f.default, Section)}
        return next((name for name, s in sections.items() if key in type(s).model_fields), None)


_Model = TypeVar("_Model", bound=BaseModel)


def validate(model: type[_Model], data: object, *parents: str) -> _Model:
    """Validate `data`, or raise `InputError`. `parents` are the keys above `data` in its file."""
    try:
        return model.model_validate(data)
    except ValidationError as errors:
        error = errors.errors()[0]
    context, path, key = error.get("ctx", {}), list(error["loc"]), None
    if isinstance(context.get("error"), InputError):
        raise context["error"]
    path += context.get("key", [])
    for part in path:
        entries = data.items() if isinstance(data, Mapping) else ()
        key, data = next(((k, v) for k, v in entries if str(k).lower() == part), (key, None))
    name = ".".join(map(str, (*parents, *path))) or "it"
    wanted = error["msg"].removeprefix("Input should be ").split(" or instance of")[0]
    if error["type"] == "unknown_key":
        allowed, section = context["allowed"], context["in"]
        hint = f" (it belongs in {section})" if section else suggestion(path[-1], allowed)
        problem = f"unknown key {name}{hint}. Allowed: {', '.join(allowed)}"
    elif error["type"] == "missing":
        problem = f"{name} is missing"
    elif error["msg"].startswith("Input should be "):
        problem = str(invalid_value(name, interpret(error["input"]), wanted))
    else:
        problem = f"{name}: {wanted}"
    raise InputError(f"{line_of(key)}{problem}")
