"""How the commands report notices, warnings and errors: a plain message each, on standard error."""

import errno
import io
import os
import sys
import warnings
from dataclasses import dataclass, field
from typing import Any

import click

from kerngen.cli.wording import reword
from kerngen.errors import KerngenError, KerngenWarning

TRAJECTORIES_FAILED = 1
BAD_INPUT = 2
INTERNAL_ERROR = 70
# What a shell reports for a program ended by SIGINT and by SIGPIPE.
INTERRUPTED = 130
PIPE_CLOSED = 141


@dataclass
class Voice:
    """Says the library's messages in the terms of one command."""

    flags: list[str] = field(default_factory=list)
    arguments: list[str] = field(default_factory=list)
    speaks_python: bool = False

    def echo(self, message: str, err: bool = False) -> None:
        click.echo(message if self.speaks_python else reword(message, self.flags, self.arguments), err=err)

    def report(self, kind: str, message: object) -> None:
        # Other libraries' words are theirs.
        is_ours = isinstance(message, str | KerngenError | KerngenWarning)
        (self.echo if is_ours else click.echo)(f"{kind}: {message}", err=True)


def voice() -> Voice:
    """That of the running command."""
    return click.get_current_context().ensure_object(Voice)


def report(kind: str, message: object) -> None:
    """Print "Error", "Warning" or "Note" and a message."""
    voice().report(kind, message)


class ReportingGroup(click.Group):
    """Commands that end with a message and an exit status, never with a traceback."""

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, arguments = super().resolve_command(ctx, args)
        own = ctx.ensure_object(Voice)
        own.flags = [flag for option in (command.params if command else ()) for flag in option.opts]
        own.arguments = list(arguments)
        return name, command, arguments

    def invoke(self, ctx: click.Context) -> Any:
        own = ctx.ensure_object(Voice)  # A warning may come from a thread, which has no context.
        if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
            # Windows gives a pipe or a file its code page, which may lack the letters of a model's names.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("default", KerngenWarning)
                warnings.showwarning = lambda message, *origin, **more: own.report("Warning", message)
                result = super().invoke(ctx)
            sys.stdout.flush()
            return result
        except (click.ClickException, click.exceptions.Exit, click.Abort):
            raise
        except (Exception, KeyboardInterrupt) as error:
            if sys.flags.dev_mode:
                raise
            ctx.exit(_explain(error))


def _is_closed_pipe(error: BaseException) -> bool:
    if sys.platform == "win32" and isinstance(error, OSError) and error.errno == errno.EINVAL:
        # Windows calls a write to one invalid, as it does a file's bad name.
        return error.filename is None and not sys.stdout.isatty()
    return isinstance(error, BrokenPipeError)


def _explain(error: BaseException) -> int:
    """Report `error`, and return the exit status."""
    if isinstance(error, KeyboardInterrupt):
        click.echo("Interrupted.", err=True)
        return INTERRUPTED
    if _is_closed_pipe(error):
        # Otherwise Python complains at exit that it cannot flush.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    if isinstance(error, KerngenError | OSError):
        report("Error", error)
        return BAD_INPUT
    if isinstance(error, MemoryError):
        report("Error", "Out of memory. Solve fewer trajectories, save less, or stream with -o out.zarr.")
        return BAD_INPUT
    report("Error", f"{type(error).__name__}: {error}")
    report("Note", "This is a fault in kerngen. Set PYTHONDEVMODE=1 to see where.")
    return INTERNAL_ERROR
