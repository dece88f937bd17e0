import pickle
import zipfile

import numpy as np
import pytest

from forelight.errors import InputError
from forelight.models import files
from forelight.models.files import load_model, save_model


@pytest.fixture
def saved(tmp_path):
    save_model(tmp_path / "m", "vibration", {"rate": 5}, {"a": np.arange(6.0).reshape(2, 3), "b": np.array(True)})
    return tmp_path / "m"


def test_a_model_comes_back_and_is_written_the_same_way_again(saved, tmp_path):
    model = load_model(saved)
    assert (model.kind, model.manifest, model.arrays["a"][1, 2]) == ("vibration", {"rate": 5}, 5)
    save_model(tmp_path / "again", model.kind, model.manifest, model.arrays)
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()


def test_no_flipped_byte_changes_what_is_read(saved):
    content, refused = saved.read_bytes(), 0
    for place in range(len(content)):
        saved.write_bytes(content[:place] + bytes([content[place] ^ 0x55]) + content[place + 1 :])
        try:
            model = load_model(saved)
        except InputError:
            refused += 1
        else:
            assert (model.manifest, model.arrays["a"].sum()) == ({"rate": 5}, 15)
    assert refused > len(content) / 2


def test_foreign_files_are_refused(saved, tmp_path):
    (tmp_path / "pickled").write_bytes(pickle.dumps({"kind": "forecast"}))
    with zipfile.ZipFile(tmp_path / "zipped", "w") as archive:
        archive.writestr("manifest.json", "[]")
    for name in ("pickled", "zipped"):
        with pytest.raises(InputError, match="not a Forelight model"):
            load_model(tmp_path / name)
    with pytest.raises(InputError, match="is a vibration model"):
        load_model(saved, "forecast")


@pytest.mark.parametrize(("name", "value", "message"), [("FORMAT_VERSION", 0, "format 1"), ("MAX_ARRAYS", 1, "limits")])
def test_other_versions_and_sizes_are_refused(saved, monkeypatch, name, value, message):
    monkeypatch.setattr(files, name, value)
    with pytest.raises(InputError, match=message):
        load_model(saved)
