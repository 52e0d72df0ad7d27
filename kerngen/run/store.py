"""The Zarr store that a run streams to: how it is begun, recognised, filled and resumed."""

import contextlib
import itertools
import json
import math
import os
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from kerngen.errors import InputError, SolveError
from kerngen.extras import import_extra
from kerngen.inputs.arrays import Array
from kerngen.inputs.batch import Batch
from kerngen.kernel.layout import COUNT_ROWS
from kerngen.results.contents import Contents, Key
from kerngen.results.failures import Failures
from kerngen.results.formats import schema
from kerngen.results.formats.atomic import replacing
from kerngen.results.formats.files import check_destination
from kerngen.results.formats.zarr_store import create_store, finish_store, store_attributes
from kerngen.results.moments import Moments, Position
from kerngen.run.identity import identity
from kerngen.run.kernels import code_for
from kerngen.run.task import Task
from kerngen.version import __version__

# JSON: the release, the equations for people to read, the seed, the run's identity, the shape of a piece,
# and at the end the failures.
RUN_ATTRIBUTE = "kerngen_run"
_CHECKPOINT = "kerngen_moments.npz"


def piece_shape(shape: tuple[int, ...], size: int) -> tuple[int, ...]:
    """The largest box of at most `size` trajectories that lie together in C order."""
    return tuple(
        max(1, min(length, size // max(1, math.prod(shape[axis + 1 :])))) for axis, length in enumerate(shape)
    )


class Store:
    """A path for `out`: free, or holding an earlier attempt."""

    def __init__(self, out: Any) -> None:
        if not isinstance(out, str | os.PathLike) or Path(out).suffix.lower() != ".zarr":
            raise InputError(
                f"out must be a path that ends in .zarr, not {out!r:.80}. sol.save writes others."
            )
        self.path = Path(os.path.expanduser(out)).absolute()
        check_destination(self.path)
        found = store_attributes(self.path)
        if found and RUN_ATTRIBUTE not in found:
            raise InputError(
                f"Will not overwrite {self.path}: it holds another solution. Choose another path."
            )
        self._run: dict[str, Any] = json.loads(found.get(RUN_ATTRIBUTE, "{}"))
        self.complete = bool(found.get(schema.COMPLETE_ATTRIBUTE))
        # The record, and not the attribute kerngen_version, since the first release's records name none.
        if found and self._run.get("release") != __version__:
            raise InputError(self._of_another_release())
        self._arrays: dict[Key, Any] = {}
        self._shape: tuple[int, ...] = ()

    def _of_another_release(self) -> str:
        release = self._run.get("release", "an earlier one")
        remedy = "kg.open reads it" if self.complete else "kg.open reads it once that release has finished it"
        return (
            f"Will not overwrite {self.path}: it holds a run of another release of kerngen ({release}; this is "
            f"{__version__}). {remedy}. To solve anew, choose another path, or delete the store."
        )

    @property
    def seed(self) -> int | None:
        """That of the earlier attempt."""
        seed: int | None = self._run.get("seed")
        return seed

    @property
    def failures(self) -> Failures:
        """Those of the complete run."""
        return _failures_from(self._run["failures"])

    def open(self, task: Task, batch: Batch, contents: Contents, size: int) -> None:
        """Begin the store with pieces of about `size`, or check that the earlier attempt was the same run."""
        inputs = identity(task, batch)
        if self._run:
            before = self._run["inputs"]
            changed = [name for name in inputs | before if inputs.get(name) != before.get(name)]
            if changed:
                raise InputError(
                    f"Will not overwrite {self.path}: it holds a run that differs in "
                    f"{'; '.join(changed[:5])}. Repeat that run, choose another path, or delete the store."
                )
        else:
            self._run = {
                "release": __version__,
                "model": code_for(task.model, task.spec).heading(),
                "seed": batch.seed if isinstance(batch.seed, int) else None,
                "inputs": inputs,
                "piece": piece_shape(contents.shape, size),
            }
            # A store appears with its record of the run or not at all, so it can always be resumed.
            with replacing(self.path) as draft:
                create_store(contents, draft, tuple(self._run["piece"]))
                _group(draft).attrs[RUN_ATTRIBUTE] = json.dumps(self._run)
        group, self._shape = _group(self.path), contents.shape
        self._arrays = {
            # Pieces of nothing but zeros or NaN must be written too: being there marks a piece as done.
            variable.key: group[variable.name].with_config({"write_empty_chunks": True})
            for variable in schema.variables(contents, caseless=True)
            if not variable.is_coordinate
        }

    def box(self, start: int) -> tuple[slice, ...]:
        """The part of the batch that the piece from trajectory `start` covers."""
        corner = np.unravel_index(start, self._shape)
        return tuple(
            slice(int(first), min(int(first) + step, length))
            for first, step, length in zip(corner, self._run["piece"], self._shape, strict=True)
        )

    def pieces(self) -> Iterator[tuple[int, int]]:
        start = 0
        while start < math.prod(self._shape):
            stop = start + math.prod(side.stop - side.start for side in self.box(start))
            yield start, stop
            start = stop

    def stored_failures(self, start: int) -> Failures | None:
        """The failures in a piece, or None unless all of it is on disk."""
        box = self.box(start)
        index = tuple(side.start // step for side, step in zip(box, self._run["piece"], strict=True))
        try:
            for array in self._arrays.values():
                key = array.metadata.encode_chunk_key((*index, *[0] * (array.ndim - len(index))))
                if array.size and not (self.path / array.path / key).stat().st_size:
                    return None
            status, stiff = (np.ravel(self._arrays[key][box]) for key in (("status",), ("stats", "stiff")))
        except (OSError, RuntimeError, ValueError):
            return None
        counts = np.zeros((len(COUNT_ROWS), status.size), np.int32)
        counts[0], counts[COUNT_ROWS.index("stiff")] = status, stiff
        return Failures.of(counts)

    def write(self, box: tuple[slice, ...], outputs: dict[Key, Array]) -> None:
        """The status comes last: it is read back on resuming, and so vouches for the rest."""
        with self._writing():
            for key in sorted(outputs, key=lambda key: key == ("status",)):
                if outputs[key].size:
                    self._arrays[key][box] = outputs[key]

    def save_moments(self, moments: Moments) -> None:
        position = moments.position
        facts = {"done": position.done, "n": position.n, "failures": _failures_as_json(position.failures)}
        arrays = {
            "n": moments.n,
            "mean": moments.mean,
            "var": moments.var,
            "facts": np.array(json.dumps(facts)),
        }
        if position.sums is not None:
            arrays["sums"] = position.sums
        draft = self.path / f"{_CHECKPOINT}.{os.getpid()}.partial"
        with self._writing():
            with draft.open("wb") as file:
                np.savez(file, **arrays)  # type: ignore[arg-type]
                file.flush()
                os.fsync(file.fileno())
            draft.replace(self.path / _CHECKPOINT)

    def restore_moments(self, moments: Moments) -> None:
        with contextlib.suppress(FileNotFoundError), np.load(self.path / _CHECKPOINT) as saved:
            facts = json.loads(str(saved["facts"]))
            moments.n[:], moments.mean[:], moments.var[:] = saved["n"], saved["mean"], saved["var"]
            failures = _failures_from(facts["failures"])
            moments.position = Position(facts["done"], failures, facts["n"], saved.get("sums"))

    def finish(self, failures: Failures) -> None:
        with self._writing():
            self._run["failures"] = _failures_as_json(failures)
            # Complete before the checkpoint goes.
            _group(self.path).attrs.update(
                {RUN_ATTRIBUTE: json.dumps(self._run), schema.COMPLETE_ATTRIBUTE: True}
            )
            # Killed writers leave drafts.
            for leftover in itertools.chain(self.path.rglob("*.partial"), [self.path / _CHECKPOINT]):
                leftover.unlink(missing_ok=True)
            finish_store(self.path)

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SolveError(
                f"Cannot write to {self.path}: {error.strerror or error}. What is stored so far is kept; "
                "repeat the run to resume it."
            ) from error


def _group(path: Path) -> Any:
    return import_extra("zarr", "zarr", "out").open_group(path, mode="r+", use_consolidated=False)


def _failures_as_json(failures: Failures) -> dict[str, Any]:
    return {"by_status": sorted(failures.by_status.items()), "stiff": failures.stiff}


def _failures_from(stored: dict[str, Any]) -> Failures:
    return Failures(Counter(dict(stored["by_status"])), stored["stiff"])
