import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

CAUSES = {
    "xml entities": "(?i)entity|DTD",
    "xml external entity": "has a DTD",
    "xml deep": "256 levels",
    "xml long text": "10 MB in one text",
    "netconf flood": "limit of 67,108,864 bytes",
    "netconf chunk flood": "limit of 67,108,864 bytes",
    "yaml huge": "limit of 32 MB",
    "yaml deep": "32 levels|nesting depth",
    "yaml merges": "2,000,000 values",
    "gnpy huge": "limit of 32 MB",
    "gnpy deep": "nested too deeply",
    "gnpy elements": "50,000 elements",
    "controller huge": "limit of 32 MB",
    "controller deep": "nested too deeply",
    "known hosts huge": "limit of 32 MB",
    "model packed": "1,000 MB unpacked",
    "verdicts huge": "1 MB each",
    "verdicts deep": "recursion limit",
    "telemetry huge": "1,000,000 characters",
    "stokes huge": "1,000,000 characters",
}


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_too_much_is_refused_within_a_cap_on_memory_and_time(tmp_path):
    script = Path(__file__).with_name("excesses.py")
    ended = subprocess.run([sys.executable, script, tmp_path], capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    said = json.loads(ended.stdout)
    assert said.keys() == CAUSES.keys()
    assert {name: text for name, text in said.items() if not re.search(CAUSES[name], text)} == {}
    assert "not for devices" not in ended.stdout
