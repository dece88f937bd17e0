from contextlib import closing

import pytest

from forelight.config.history import HistorySettings
from forelight.history import History
from postgres import postgres  # noqa: F401


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.cluster)])
def history(request, tmp_path):
    is_file = request.param == "sqlite"
    place = {"file": tmp_path / "history"} if is_file else {"url": request.getfixturevalue("postgres").new_url()}
    with closing(History(HistorySettings(**place))) as history:
        yield history
