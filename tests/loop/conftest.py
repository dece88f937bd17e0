from contextlib import ExitStack

import pytest
import yaml

from forelight.playbooks.schema import SHIPPED
from rings import Ring


@pytest.fixture
def ring():
    with ExitStack() as stack:
        yield lambda *services, **options: stack.enter_context(Ring(*services, **options))


@pytest.fixture
def playbook(tmp_path):
    """Writes the default playbook with some guards and keys replaced."""

    def write(guards=None, **keys):
        content = yaml.safe_load((SHIPPED / "default.yaml").read_text()) | keys
        content["guards"] |= guards or {}
        path = tmp_path / "playbook.yaml"
        path.write_text(yaml.safe_dump(content))
        return path

    return write
