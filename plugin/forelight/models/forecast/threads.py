"""The forecast's matrix products are small, and further threads would only spin on other cores."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

_ROWS_THAT_START_THREADS = 16


@cache
def _pools() -> Any:
    return ThreadpoolController().select(user_api="blas")


def one_thread(rows: int = _ROWS_THAT_START_THREADS) -> AbstractContextManager[object]:
    limit: AbstractContextManager[object] = (
        _pools().limit(limits=1) if rows >= _ROWS_THAT_START_THREADS else nullcontext()
    )
    return limit
