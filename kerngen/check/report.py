"""The text of the report: ASCII, and fit to be made public."""

import contextlib
import getpass
import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from kerngen.check.answer import Answer
from kerngen.runtime.launcher import Device, description

_MOST_LINES, _MOST_COLUMNS = 12, 400


def anonymous(text: str) -> str:
    """Text that others wrote, without the home folder or the user's name."""
    private: dict[str, str] = {}
    with contextlib.suppress(RuntimeError):
        if (home := Path.home()).name:
            private |= {str(home): "~", str(home.resolve()): "~", home.name: "<user>"}
    with contextlib.suppress(ImportError, KeyError, OSError):
        private[getpass.getuser()] = "<user>"
    for word in sorted(private, key=len, reverse=True):
        start = r"(?<![^\W_])" if word[0].isalnum() else ""
        text = re.sub(rf"{start}{re.escape(word)}(?![^\W_])", private[word], text, flags=re.IGNORECASE)
    return text


class Report:
    """Writes each line at once, and counts for the verdict."""

    def __init__(self, write: Callable[[str], None]) -> None:
        self._write, self._subject, self._last_fault = write, "", ""
        self.checks = 0
        self.faults: Counter[str] = Counter()
        self.devices: list[str] = []

    def line(self, text: str = "") -> None:
        self._write(re.sub(r"[^ -~]", lambda match: ascii(match[0])[1:-1], text).rstrip())

    def quote(self, text: str, indent: int = 2) -> None:
        lines = [line for line in anonymous(text).splitlines() if line.strip()]
        for line in lines[:_MOST_LINES]:
            self.line(" " * indent + line[:_MOST_COLUMNS])
        if len(lines) > _MOST_LINES:
            self.line(" " * indent + f"({len(lines) - _MOST_LINES} more lines)")

    def heading(self, subject: str, text: str) -> None:
        self._subject, self._last_fault = subject, ""
        self.line()
        self.line(f"{subject}: {text}")

    def device(self, device: Device) -> None:
        self.devices.append(f"{device.target} {device.index}")
        self.heading(self.devices[-1], description(device))

    def answers(self, name: str, dtype: str, answers: Sequence[Answer]) -> None:
        """The one that comes nearest to its limit stands for all."""
        worst = max(answers, key=lambda answer: answer.severity)
        self._last_fault = ""
        self._outcome(worst.ok, name, dtype, f"error {worst.error:<8.2g} limit {worst.limit:.2g}")
        self.quote("\n".join(answer.worst for answer in answers if not answer.ok), 9)

    def fault(self, name: str, dtype: str, why: str) -> None:
        repeated, self._last_fault = why == self._last_fault, why
        self._outcome(False, name, dtype, "as above" if repeated else "")
        self.quote("" if repeated else why, 9)

    def _outcome(self, ok: bool, name: str, dtype: str, text: str) -> None:
        self.checks += 1
        if not ok:
            self.faults[self._subject] += 1
        self.line(f"  {'ok' if ok else 'FAULT':<6} {name:<24} {dtype:<8} {text}")

    def verdict(self, seconds: float) -> None:
        self.line()
        if self.faults:
            where = ", ".join(f"{count} on {subject}" for subject, count in self.faults.items())
            self.line(f"FAILED: {self.faults.total()} of {self.checks} checks ({where}), in {seconds:.0f} s.")
        else:
            self.line(f"PASSED: all {self.checks} checks on {', '.join(self.devices)}, in {seconds:.0f} s.")
