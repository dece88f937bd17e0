import sys

import pytest

from forelight.errors import ForelightError
from forelight.studies.cluster_tools import install


def test_an_install_fails_with_its_cause_and_leaves_no_installer_threads_to_crash_the_exit(tmp_path):
    with pytest.raises(ForelightError, match=r"cannot install from conda-forge: .*version"):
        install({"etcd": "?"}, tmp_path)

    assert "rattler" not in sys.modules
