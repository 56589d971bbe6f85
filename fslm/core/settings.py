"""The base of every settings model, and the wording of its faults."""

from collections.abc import Mapping
from typing import Annotated, Any, ClassVar, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from fslm.core.errors import FslmError, suggestion


def as_list(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


# One size or several; their order and repeats do not count.
Sizes = Annotated[
    list[PositiveInt],
    Field(min_length=1),
    BeforeValidator(as_list),
    AfterValidator(lambda sizes: sorted(set(sizes))),
]


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        defer_build=True,
    )

    # A setting listed here stays out of the recipe while it has this value, so that
    # adding a setting moves no existing key.
    neutral: ClassVar[Mapping[str, object]] = {}

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_truth_as_number(cls, value: object, info: ValidationInfo) -> object:
        wants_truth = cls.model_fields[str(info.field_name)].annotation is bool
        values = value if isinstance(value, list) else [value]
        if not wants_truth and any(isinstance(item, bool) for item in values):
            raise FslmError("true and false are not valid here")
        return value

    @classmethod
    def parse(cls, values: object, place: str = "") -> Self:
        """Validate `values`; the fault names its key, under `place`."""
        if not isinstance(values, Mapping):
            raise FslmError(f"{place or 'settings'}: expected keys with values, got {values!r}")
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            # A misspelt key also makes the real one missing; the misspelling is the cause.
            fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
            raise FslmError(cls._describe(fault, place)) from None

    @classmethod
    def _describe(cls, fault: Mapping[str, Any], place: str) -> str:
        key = ".".join(filter(None, [place, *map(str, fault["loc"][:1])]))
        if fault["type"] == "extra_forbidden":
            cause = f"unknown key; {suggestion(fault['loc'][-1], cls.model_fields)}"
        elif fault["type"] == "missing":
            cause = "this key is required"
        elif fault["type"] == "value_error":
            cause = str(fault["ctx"]["error"])
        else:
            cause = f"{fault['msg'].replace('Input should', 'must')}, got {fault['input']!r}"
        return f"{key}: {cause}" if key else cause

    def recipe(self) -> dict[str, Any]:
        """The settings as they enter a key."""
        return {
            name: value
            for name, value in self.model_dump(mode="json").items()
            if name not in self.neutral or value != self.neutral[name]
        }
