"""Running Terraform or OpenTofu."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from python_terraform import IsFlagged, Terraform

from forelight.errors import UnreachableError

# These would add arguments or variables to our commands, or send them to another state.
_NOT_INHERITED = ("TF_CLI_ARGS", "TF_VAR_", "TF_WORKSPACE", "TF_DATA_DIR", "TF_LOG")
_PROMPTING = ("init", "plan", "apply", "import")


class TerraformError(UnreachableError):
    """A command failed for a reason of Terraform's own. Trying again may work, and a write may have taken effect."""

    def __init__(self, command: str, output: str) -> None:
        self.output = output
        cause = " ".join(output[max(output.find("Error: "), 0) :].removeprefix("Error: ").split())
        super().__init__(f"terraform {command}: {cause[:400]}")

    @property
    def lock_id(self) -> str | None:
        """Of the lock that kept the command from its state."""
        found = re.search(r"Lock Info:\s+ID:\s+(\S+)", self.output)
        return found[1] if found else None

    @property
    def is_stale(self) -> bool:
        return "Saved plan is stale" in self.output or "Saved plan does not match" in self.output


class Program(Terraform):  # type: ignore[misc]
    """python-terraform with a deadline, an environment of its own, and no prompts."""

    def __init__(self, executable: Path, folder: Path, environment: Mapping[str, str], timeout_s: float) -> None:
        super().__init__(working_dir=str(folder), terraform_bin_path=str(executable))
        # For even an empty mapping, python-terraform would leave a temporary file behind each plan.
        self.variables = None
        inherited = {name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)}
        # A command lives for a twentieth of a second, so collecting its garbage only costs time.
        self._environment = {**inherited, "CHECKPOINT_DISABLE": "1", "TF_IN_AUTOMATION": "1", "GOGC": "800"}
        self._environment |= environment
        self._timeout_s = timeout_s

    def cmd(self, cmd: str, *args: str, **kwargs: Any) -> tuple[int, str, str]:
        if cmd in _PROMPTING:
            kwargs["input"] = False
        try:
            ended = subprocess.run(
                self.generate_cmd_string(cmd, *args, **kwargs | {"no_color": IsFlagged}),
                cwd=self.working_dir,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=self._timeout_s,
                # Ctrl-C in the loop's terminal must not cut an apply short.
                process_group=0,
            )
        except subprocess.TimeoutExpired:
            raise TerraformError(cmd, f"it did not end within {self._timeout_s:g} s") from None
        except OSError as error:
            raise TerraformError(cmd, f"cannot start {self.terraform_bin_path}: {error.strerror}") from None
        has_changes = ended.returncode == 2 and kwargs.get("detailed_exitcode") is IsFlagged
        if ended.returncode and not has_changes:
            raise TerraformError(cmd, ended.stderr or ended.stdout or f"it ended with status {ended.returncode}")
        return ended.returncode, ended.stdout, ended.stderr
