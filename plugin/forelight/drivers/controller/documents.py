"""A controller's JSON (RFC 7951), from a reply or from a file."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from forelight.errors import ForelightError, InputError
from forelight.schema import describe, read_document

Json = dict[str, Any]


def parse(content: bytes) -> Json:
    """Names lose their module, since controllers and their releases disagree on where to write it."""
    document = json.loads(content, object_pairs_hook=lambda pairs: {n.rpartition(":")[2]: v for n, v in pairs})
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    return document


def load(document: Path | bytes) -> Json:
    content = read_document(document) if isinstance(document, Path) else document
    with understood(str(document) if isinstance(document, Path) else "the document", InputError):
        return parse(content)


@contextmanager
def understood(what: str, error_type: type[ForelightError]) -> Iterator[None]:
    """Turns a surprise in the shape of a document into an error for the user."""
    try:
        yield
    except KeyError as error:
        raise error_type(f"cannot read {what}: {error} is missing") from None
    except RecursionError:
        raise error_type(f"cannot read {what}: it is nested too deeply") from None
    except ValidationError as error:
        raise error_type(f"cannot read {what}: {describe(error)}") from None
    except (ValueError, TypeError, AttributeError, IndexError, ArithmeticError) as error:
        raise error_type(f"cannot read {what}: {printable(error)}") from None


def printable(text: object) -> str:
    """A controller's words, fit for one line of a log."""
    return "".join(filter(str.isprintable, " ".join(str(text)[:500].split())))
