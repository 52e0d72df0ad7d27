"""How the commands report notices, warnings and errors: a plain message each, on standard error."""

import errno
import io
import os
import sys
import warnings
from typing import Any

import click

from kerngen.errors import KerngenError, KerngenWarning

TRAJECTORIES_FAILED = 1
BAD_INPUT = 2
INTERNAL_ERROR = 70
# What a shell reports for a program ended by SIGINT and by SIGPIPE.
INTERRUPTED = 130
PIPE_CLOSED = 141


def report(kind: str, message: object) -> None:
    """Print "Error", "Warning" or "Note" and a message."""
    click.echo(f"{kind}: {message}", err=True)


class ReportingGroup(click.Group):
    """Commands that end with a message and an exit status, never with a traceback."""

    def invoke(self, ctx: click.Context) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.encoding != "utf-8":
            # Windows gives a pipe or a file its code page, which may lack the letters of a model's names.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("default", KerngenWarning)
                warnings.showwarning = lambda message, *origin, **more: report("Warning", message)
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
