"""Finished restorations without their plans and edits, packed into pages that outlast their own resources.

Each day has its own pages, so that reading the recent ones and dropping the old ones touch nothing else.
"""

import base64
import gzip
import zlib
from collections.abc import Iterator
from itertools import count

from forelight.errors import StoreError
from forelight.restoration.record import Restoration
from forelight.stores.kubernetes.api import Api
from forelight.stores.kubernetes.resources import LEDGER_PAGE

PAGE_BYTES = 200_000
_DAY_S = 86_400


class Archive:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._open_page = (0, 0)

    def add(self, uid: str, record: Restoration) -> None:
        """Adding it again does no harm."""
        text = record.model_dump_json(exclude={"status": {"edits", "plans"}}, exclude_none=True)
        spec = {"records": {f"{record.name}/{uid}": base64.b64encode(gzip.compress(text.encode())).decode()}}
        day = int((record.status.finished_s or 0) // _DAY_S)
        for number in count(self._open_page[1] if self._open_page[0] == day else 0):
            self._open_page, name = (day, number), f"day-{day:06}-{number:04}"
            page = self._api.get(LEDGER_PAGE, name)
            if page is None:
                self._api.create(LEDGER_PAGE, LEDGER_PAGE.new({"name": name}, spec=spec))
                return
            if sum(map(len, page["spec"]["records"].values())) < PAGE_BYTES:
                self._api.patch(LEDGER_PAGE, name, {"spec": spec})
                return

    def pages(self, since_s: float = 0.0, name: str | None = None) -> Iterator[dict[str, Restoration]]:
        """The newest page first, each with its records by uid."""
        for page_name in sorted(self._api.names(LEDGER_PAGE), reverse=True) if since_s < float("inf") else ():
            if _end_s(page_name) <= since_s:
                return
            if page := self._api.get(LEDGER_PAGE, page_name):
                yield {
                    key.partition("/")[2]: _unpacked(packed, page_name)
                    for key, packed in page["spec"]["records"].items()
                    if name in (None, key.partition("/")[0])
                }

    def prune(self, before_s: float) -> None:
        for name in self._api.names(LEDGER_PAGE):
            if _end_s(name) <= before_s:
                self._api.delete(LEDGER_PAGE, name)


def _end_s(page_name: str) -> float:
    return (int(page_name.split("-")[1]) + 1) * _DAY_S


def _unpacked(packed: str, page_name: str) -> Restoration:
    try:
        return Restoration.model_validate_json(gzip.decompress(base64.b64decode(packed)))
    except (ValueError, OSError, EOFError, zlib.error):
        raise StoreError(f"the ledger page {page_name} is damaged") from None
