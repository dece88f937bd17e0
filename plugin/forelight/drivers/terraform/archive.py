"""Committing applied plans to a git repository, where no restoration waits for it."""

import subprocess
from collections import deque
from pathlib import Path

from forelight.drivers.context import Context
from forelight.drivers.terraform.changes import Change
from forelight.errors import ForelightError, InputError

GATHER_S = 2.0
"""A switch that follows a make at once gets the processor first."""
RETRY_S = 60.0
MAX_WAITING = 1000
_TIMEOUT_S = 60.0


class PlanArchive:
    def __init__(self, context: Context, repository: Path) -> None:
        self._context = context
        self._repository = repository
        self._waiting: deque[tuple[Change, str]] = deque()
        try:
            self._git("rev-parse", "--show-toplevel")
        except ForelightError as error:
            raise InputError(f"git_repository {repository}: {error}") from None
        context.resources.callback(self._commit_all)

    def add(self, change: Change, plan: str) -> None:
        if len(self._waiting) < MAX_WAITING:
            self._waiting.append((change, plan))
        self._context.scheduler.run("terraform-archive", self._commit_all, GATHER_S)

    def _commit_all(self) -> float | None:
        while self._waiting:
            change, plan = self._waiting[0]
            file = f"{change.state}.txt"
            try:
                (self._repository / file).write_text(plan + "\n", encoding="utf-8")
                self._git("add", "--", file)
                self._git("commit", "--message", f"{change.service}: {change.verb} the {change.kind}", "--", file)
            except (ForelightError, OSError) as error:
                now_s = self._context.scheduler.clock.now_s()
                self._context.events.emit("terraform.error", now_s, change.service, reason=f"plan archive: {error}")
                return RETRY_S
            self._waiting.popleft()
        return None

    def _git(self, *arguments: str) -> None:
        author = ("-c", "user.name=Forelight", "-c", "user.email=forelight@localhost")
        command = ["git", "-C", str(self._repository), *author, *arguments]
        try:
            ended = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_TIMEOUT_S
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise ForelightError(f"cannot run git: {error}") from None
        if ended.returncode:
            raise ForelightError(" ".join((ended.stderr or ended.stdout).split()))
