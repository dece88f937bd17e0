"""The base of every model that users write, the one reader of their YAML files, and the errors that these give."""

import json
import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import BaseModel, ConfigDict, StringConstraints, ValidationError

from forelight.errors import ForelightError, InputError

MAX_DOCUMENT_BYTES = 32_000_000
MAX_DEPTH = 32
MAX_VALUES = 2_000_000

_NOT_A_NUMBER = re.compile(r"(?:could not convert string to float|invalid literal for int.*?): (.*)")
_ONE_LINE = r"^[^\x00-\x1f\x7f]+$"
Name = Annotated[str, StringConstraints(min_length=1, max_length=200, pattern=_ONE_LINE)]


class Strict(BaseModel):
    """Frozen after loading, and refuses keys that it does not know."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True
    )


Document = TypeVar("Document", bound=BaseModel)
Place = tuple[int | str, ...]
"""The keys and positions that lead to a part of a document."""


class PlacedError(InputError, ValueError):
    """A part of a document that does not agree with another, so that no one field's check could name its line."""

    def __init__(self, message: str, *place: int | str) -> None:
        super().__init__(message)
        self.place = place


@contextmanager
def at(*place: int | str) -> Iterator[None]:
    """Says which part of a document is being checked."""
    try:
        yield
    except InputError as error:
        raise PlacedError(str(error), *place, *getattr(error, "place", ())) from None


@contextmanager
def placing(path: Path | None) -> Iterator[None]:
    """Gives errors their line in this YAML file."""
    try:
        yield
    except PlacedError as error:
        with suppress(yaml.YAMLError):
            if path:
                line = _line_of(yaml.compose(read_document(path), yaml.CSafeLoader), error.place)
                raise InputError(f"{path}, line {line}: {error}") from None
        raise


class _Loader(yaml.CSafeLoader):
    """YAML reads the names `010`, `1.10` and `1:1` as 8, 1.1 and 61. Here the model decides what they are."""

    def number_or_text(self, node: yaml.ScalarNode) -> float | str:
        with suppress(ValueError):
            number = int(node.value) if node.tag.endswith("int") else float(node.value)
            if str(number) == node.value:
                return number
        return str(node.value)


for _tag in ("int", "float"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.number_or_text)


def read_document(path: Path) -> bytes:
    """The bytes of a settings or topology file, within the size limit."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(content) > MAX_DOCUMENT_BYTES:
        raise InputError(f"{path} is over the limit of {MAX_DOCUMENT_BYTES // 1_000_000} MB")
    return content


def load_yaml(path: Path, model: type[Document]) -> Document:
    """Read a YAML file into `model`. Every error names its line, and none repeats the value, which may be secret."""
    content = read_document(path)
    try:
        _check_shape(path, content)
        return model.model_validate(yaml.load(content, _Loader) or {})
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise InputError(f"{path}, line {line}: {error.problem}") from None
    except ValidationError as error:
        root = yaml.compose(content, yaml.CSafeLoader)
        problems = [f"{path}, line {_line_of(root, _place_of(one))}: {_describe(one)}" for one in error.errors()[:10]]
        raise InputError("\n".join(problems)) from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not valid YAML: {error}") from None


def parse_yaml(text: str) -> Any:
    """For text that `load_yaml` has accepted, or that was made from such text."""
    return yaml.load(text, _Loader)


def dump_yaml(document: BaseModel, always: tuple[str, ...] = ()) -> str:
    """`document` as YAML, leaving out defaults except for the top-level keys in `always`."""
    content = document.model_dump(mode="json", include=set(always), by_alias=True)
    content |= document.model_dump(mode="json", exclude=set(always), exclude_defaults=True, by_alias=True)
    return yaml.dump(content, Dumper=yaml.CSafeDumper, sort_keys=False, allow_unicode=True, default_flow_style=None)


def canonical(text: str) -> str:
    """What to compare names by: "ö" may be stored as one character or as two. The name itself keeps its spelling."""
    return unicodedata.normalize("NFC", text)


def printable(text: object) -> str:
    """Someone else's words, fit for one line of a log."""
    return "".join(filter(str.isprintable, " ".join(str(text)[:500].split())))


@contextmanager
def validating(where: str = "") -> Iterator[None]:
    """Turns a model's refusal of what a user gave into an error for that user."""
    try:
        yield
    except ValidationError as error:
        raise InputError(f"{where}: {describe(error)}" if where else describe(error)) from None


@contextmanager
def understood(what: str, error_type: type[ForelightError] = InputError) -> Iterator[None]:
    """Turns a surprise in the shape of a JSON document, which no model describes, into an error for the user."""
    try:
        yield
    except KeyError as error:
        cause = f"{error} is missing"
    except RecursionError:
        cause = "it is nested too deeply"
    except ValidationError as error:
        cause = describe(error)
    except json.JSONDecodeError as error:
        cause = f"it is not valid JSON: {error}"
    except UnicodeError:
        cause = "it is not UTF-8 text"
    except ValueError as error:
        cause = _NOT_A_NUMBER.sub(r"\1 is not a number", printable(error))
    except (TypeError, AttributeError, IndexError, ArithmeticError):
        cause = "a value is missing, is of the wrong type or is out of range"
    else:
        return
    raise error_type(f"cannot read {what}: {cause}")


def describe(error: ValidationError) -> str:
    """A validation error in one line, without the offending values."""
    return "; ".join(_describe(problem) for problem in error.errors()[:10])


def _describe(problem: Any) -> str:
    message = "unknown key" if problem["type"] == "extra_forbidden" else problem["msg"].removeprefix("Value error, ")
    if problem["type"] == "literal_error" and problem["loc"][-1:] == ("version",):
        message = f"must be the number {problem['ctx']['expected']}, the only format that this Forelight reads"
    if problem["type"] == "string_pattern_mismatch" and problem["ctx"]["pattern"] == _ONE_LINE:
        message = "a name may hold no line break, tab or other control character"
    place = ".".join(str(part) for part in problem["loc"])
    return f"{place}: {message}" if place else message


def _place_of(problem: Any) -> Place:
    return (*problem["loc"], *getattr(problem.get("ctx", {}).get("error"), "place", ()))


def _line_of(node: yaml.Node | None, place: Place) -> int:
    line = 0
    for part in place:
        if isinstance(node, yaml.MappingNode):
            for key, value in node.value:
                if key.value == part:
                    node, line = value, key.start_mark.line
                    break
        elif isinstance(node, yaml.SequenceNode) and isinstance(part, int) and part < len(node.value):
            node = node.value[part]
            line = node.start_mark.line if node else line
    return line + 1


def _check_shape(path: Path, content: bytes) -> None:
    """Refuse deep nesting, alias bombs and repeated keys, of which YAML would silently keep the last."""
    anchored: dict[str, int] = {}
    open_nodes: list[_OpenNode] = []
    values = 0
    for event in yaml.parse(content, yaml.CSafeLoader):
        if isinstance(event, yaml.CollectionEndEvent):
            closed = open_nodes.pop()
            anchored[closed.anchor or ""] = values - closed.values_before
        elif isinstance(event, yaml.NodeEvent):
            if open_nodes and open_nodes[-1].repeats(event):
                raise InputError(f"{_where(path, event)}: this key appears twice")
            values += 1 + (anchored.get(event.anchor or "", 0) if isinstance(event, yaml.AliasEvent) else 0)
            if isinstance(event, yaml.CollectionStartEvent):
                open_nodes.append(_OpenNode(event, values))
        if len(open_nodes) > MAX_DEPTH or values > MAX_VALUES:
            raise InputError(f"{_where(path, event)}: over the limit of {MAX_DEPTH} levels or {MAX_VALUES:,} values")


def _where(path: Path, event: yaml.Event) -> str:
    return f"{path}, line {event.start_mark.line + 1 if event.start_mark else 1}"


class _OpenNode:
    def __init__(self, event: yaml.CollectionStartEvent, values_before: int) -> None:
        self.anchor = event.anchor
        self.values_before = values_before
        self._is_mapping = isinstance(event, yaml.MappingStartEvent)
        self._keys: set[str] = set()
        self._children = 0

    def repeats(self, child: yaml.NodeEvent) -> bool:
        self._children += 1
        if not (self._is_mapping and self._children % 2 and isinstance(child, yaml.ScalarEvent)):
            return False
        key = canonical(child.value)
        repeated = key in self._keys
        self._keys.add(key)
        return repeated
