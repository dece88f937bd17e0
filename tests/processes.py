"""Forelight's commands as real processes, whose JSON output a test can wait for."""

import json
import queue
import signal
import subprocess
import sys
import threading

from waiting import eventually


class Process:
    def __init__(self, *arguments, **options):
        command = [sys.executable, "-m", "forelight", *map(str, arguments), "--json"]
        self.popen = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)
        self.events = []
        self._lines = queue.SimpleQueue()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    def wait_for(self, name, timeout_s=90, **details):
        """The next event of this name, after the last one that was waited for."""
        while (event := self._lines.get(timeout=timeout_s)) is not None:
            if event.get("event") == name and details.items() <= event.items():
                return event
        raise AssertionError(f"the process ended without {name}: {self.events[-5:]}")

    def told(self, name, **details):
        """The first event of this name, whenever it comes or came. For events that have no fixed order."""
        wanted = {"event": name, **details}.items()
        return eventually(lambda: [event for event in self.events if wanted <= event.items()], 90)[0]

    def stop(self, how=signal.SIGTERM):
        self.popen.send_signal(how)
        code = self.popen.wait(60)
        self._reader.join()
        self.popen.stdout.close()
        return code

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop(signal.SIGKILL)

    def _read(self):
        for line in self.popen.stdout:
            self.events.append(json.loads(line))
            self._lines.put(self.events[-1])
        self._lines.put(None)
