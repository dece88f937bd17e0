"""A controller's JSON (RFC 7951), from a reply or from a file."""

import json
from pathlib import Path
from typing import Any

from forelight.schema import read_document, understood

Json = dict[str, Any]


def parse(content: bytes) -> Json:
    """Names lose their module, since controllers and their releases disagree on where to write it."""
    document = json.loads(content, object_pairs_hook=lambda pairs: {n.rpartition(":")[2]: v for n, v in pairs})
    if not isinstance(document, dict):
        raise ValueError("it is not a JSON object")
    return document


def load(document: Path | bytes) -> Json:
    content = read_document(document) if isinstance(document, Path) else document
    with understood(str(document) if isinstance(document, Path) else "the document"):
        return parse(content)
