"""The Zarr store that a run streams to: how it is begun, recognised, filled and resumed."""

import contextlib
import json
import math
import os
import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from kerngen.drafts import DRAFT_PREFIX, drafting
from kerngen.errors import InputError, SolveError, reason
from kerngen.inputs.arrays import Array
from kerngen.inputs.batch import Batch
from kerngen.results.contents import DOUBTFUL, Contents, Key
from kerngen.results.failures import Failures
from kerngen.results.formats import schema
from kerngen.results.formats.atomic import replacing, writing
from kerngen.results.formats.files import as_path, check_destination, open_contents
from kerngen.results.formats.locks import holding
from kerngen.results.formats.npz import read_entry
from kerngen.results.formats.zarr_array import DECODING_ERRORS, METADATA, open_array, piece_path
from kerngen.results.formats.zarr_store import create_array, create_store, finish_store, store_attributes
from kerngen.results.moments import Moments, Position
from kerngen.run.identity import identity
from kerngen.run.kernels import code_for
from kerngen.run.task import Task
from kerngen.status import Status
from kerngen.version import __version__

# JSON: the release, the equations for people to read, the seed, the run's identity, the shape of a piece,
# and at the end the failures and doubts.
RUN_ATTRIBUTE = "kerngen_run"
_CHECKPOINT = "kerngen_moments.npz"
# Until the run ends, a folder with the tally of each piece that has failures or doubts: no array holds causes.
_TALLIES = "kerngen_tallies"
# Earlier releases whose stores have this one's layout, and whose seeds give the same noise.
_RESUMABLE_RELEASES = ("0.1.0",)


def piece_shape(shape: tuple[int, ...], size: int) -> tuple[int, ...]:
    """The largest box of at most `size` trajectories that lie together in C order."""
    return tuple(
        max(1, min(length, size // max(1, math.prod(shape[axis + 1 :])))) for axis, length in enumerate(shape)
    )


@contextlib.contextmanager
def claiming(out: Any) -> Iterator["Store"]:
    """The store for `out`, which no other run can write to during the block."""
    if not isinstance(out, str | os.PathLike) or as_path(out).suffix.lower() != ".zarr":
        raise InputError(f"out must be a path that ends in .zarr, not {out!r:.80}. sol.save writes others.")
    with writing(as_path(out)):
        path = as_path(out).absolute()
    check_destination(path)
    if (store := Store(path)).complete:
        # It is only read, which many may do at once.
        yield store
        return
    with holding(path):
        # The last holder may have changed it meanwhile.
        yield Store(path)


class Store:
    """A path for `out`: free, or holding an earlier attempt."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with writing(path):
            found = store_attributes(path)
        if found and RUN_ATTRIBUTE not in found:
            raise InputError(f"Will not overwrite {path}: it holds another solution. Choose another path.")
        self._record: str | None = found.get(RUN_ATTRIBUTE)
        self._run = self._run_in(found) if found else {}
        self.complete = bool(found.get(schema.COMPLETE_ATTRIBUTE))
        # The record, and not the attribute kerngen_version, since the first release's records name none.
        if found and self._run.get("release") not in (__version__, *_RESUMABLE_RELEASES):
            raise InputError(self._of_another_release())
        self._arrays: dict[Key, Any] = {}
        self._shape: tuple[int, ...] = ()

    def _run_in(self, found: dict[str, Any]) -> dict[str, Any]:
        with contextlib.suppress(ValueError, TypeError):
            run = dict(json.loads(found[RUN_ATTRIBUTE]))
            needed = {"inputs", "piece", *["failures"] * bool(found.get(schema.COMPLETE_ATTRIBUTE))}
            if needed <= run.keys() and schema.is_intact(found, schema.MANIFEST_ATTRIBUTE, RUN_ATTRIBUTE):
                return run
        raise InputError(
            f"Will not overwrite {self.path}: its record of the run is damaged. Delete it, or choose another path."
        )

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
        return Failures.from_json(self._run["failures"])

    def open(self, task: Task, batch: Batch, contents: Contents, size: int) -> None:
        """Begin the store with pieces of about `size`, or check that the earlier attempt was the same run."""
        inputs, resumes = identity(task, batch), bool(self._run)
        if resumes:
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
                create_store(contents, draft, tuple(self._run["piece"]), **self._recorded())
        if self.complete:
            return
        self._shape = contents.shape
        with self._writing():
            # Which of two clashing names gives way depends on the order in which the inputs were first given.
            order = schema.stored_order(store_attributes(self.path))
            arrays = dict(sorted(contents.arrays.items(), key=lambda item: order.get(item[0], 0)))
            contents = replace(contents, arrays=arrays)
            for variable in schema.variables(contents, caseless=True):
                if resumes:
                    self._renew(contents, variable, variable.is_coordinate or task.moments)
                if not variable.is_coordinate:
                    self._arrays[variable.key] = open_array(self.path, variable.name, writable=True)

    def _recorded(self) -> dict[str, str]:
        """The attributes that hold the record of the run."""
        self._record = json.dumps(self._run)
        return schema.with_checksum(RUN_ATTRIBUTE, self._record)

    def _renew(self, contents: Contents, variable: schema.Variable, pieces_too: bool) -> None:
        """What is at hand is written again, which is as quick as looking for damage."""
        folder = self.path / variable.name
        if pieces_too and folder.exists():
            shutil.rmtree(folder)
        (folder / METADATA).unlink(missing_ok=True)
        create_array(self.path, contents, variable, tuple(self._run["piece"]))

    def read(self) -> Contents:
        """The complete run."""
        contents = open_contents(self.path)
        with writing(self.path):
            self._require_same()
        return contents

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
        """The failures in a piece that is whole. Otherwise None, and what there is of it is deleted."""
        box = self.box(start)
        index = tuple(side.start // step for side, step in zip(box, self._run["piece"], strict=True))
        files = {
            key: piece_path(self.path, array, (*index, *[0] * (array.ndim - len(index))))
            for key, array in self._arrays.items()
            if array.size
        }
        with self._writing():
            failures = self._tally(start, box) if self._is_whole(box, files) else None
            if failures is None:
                # Zarr may read the old piece in order to write the new.
                for file in files.values():
                    file.unlink(missing_ok=True)
        return failures

    def _tally(self, start: int, box: tuple[slice, ...]) -> Failures | None:
        """None if the piece needs one, and it is lost or damaged."""
        failed = np.asarray(self._arrays["status",][box]) > Status.TERMINATED
        if not (failed.any() or np.any(self._arrays[DOUBTFUL][box])):
            return Failures()
        with contextlib.suppress(FileNotFoundError, ValueError, TypeError):
            found = dict(json.loads(self._tally_path(start).read_bytes()))
            if schema.with_checksum("tally", str(found.get("tally"))) == found:
                return Failures.from_json(json.loads(found["tally"]))
        return None

    def _tally_path(self, start: int) -> Path:
        return self.path / _TALLIES / f"{start}.json"

    def write_tally(self, start: int, failures: Failures) -> None:
        """Before the piece's arrays, so that a piece that is whole has it."""
        if failures:
            with self._writing():
                (path := self._tally_path(start)).parent.mkdir(exist_ok=True)
                path.write_text(json.dumps(schema.with_checksum("tally", json.dumps(failures.as_json()))))

    def _is_whole(self, box: tuple[slice, ...], files: dict[Key, Path]) -> bool:
        """Reading it compares its checksums."""
        if not all(file.is_file() and file.stat().st_size for file in files.values()):
            return False
        try:
            for key in files:
                self._arrays[key][box]
        except DECODING_ERRORS:
            return False
        return True

    def write(self, box: tuple[slice, ...], outputs: dict[Key, Array]) -> None:
        with self._writing():
            for key, array in outputs.items():
                if array.size:
                    self._arrays[key][box] = array

    def save_moments(self, moments: Moments) -> None:
        position = moments.position
        facts = {"done": position.done, "n": position.n, "failures": position.failures.as_json()}
        arrays = {
            "n": moments.n,
            "mean": moments.mean,
            "var": moments.var,
            "facts": np.array(json.dumps(facts)),
        }
        if position.sums is not None:
            arrays["sums"] = position.sums
        with self._writing(), drafting(self.path / _CHECKPOINT) as draft:
            np.savez(draft, **arrays)  # type: ignore[arg-type]

    def restore_moments(self, moments: Moments) -> None:
        """From the checkpoint, if there is one and all of it is sound."""
        try:
            with zipfile.ZipFile(self.path / _CHECKPOINT) as saved:
                facts = json.loads(read_entry(saved, "facts").item())
                n, mean, var = (read_entry(saved, name) for name in ("n", "mean", "var"))
                sums = read_entry(saved, "sums") if facts["n"] else None
            position = Position(facts["done"], Failures.from_json(facts["failures"]), facts["n"], sums)
        except Exception:
            # There are many kinds of error for a broken archive, and one remedy: to start again.
            return
        if (n.shape, mean.shape, var.shape) == (moments.n.shape, moments.mean.shape, moments.var.shape):
            moments.n[:], moments.mean[:], moments.var[:], moments.position = n, mean, var, position

    def finish(self, failures: Failures) -> None:
        with self._writing():
            # Killed writers leave drafts.
            for draft in list(self.path.glob(f"{DRAFT_PREFIX}*")):
                shutil.rmtree(draft, ignore_errors=True)
            for draft in list(self.path.rglob("*.partial")):
                draft.unlink(missing_ok=True)
            self._run["failures"] = failures.as_json()
            finish_store(self.path, **self._recorded())
            (self.path / _CHECKPOINT).unlink(missing_ok=True)
            shutil.rmtree(self.path / _TALLIES, ignore_errors=True)

    def _require_same(self) -> None:
        """The lock holds back other runs, but not a user's own rm or mv."""
        if store_attributes(self.path).get(RUN_ATTRIBUTE) != self._record:
            raise SolveError(f"{self.path} was moved, deleted or replaced during the run.")

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            self._require_same()
            yield
        except OSError as error:
            raise SolveError(
                f"Cannot write to {self.path}: {reason(error)}. What is stored so far is kept; repeat the run to "
                "resume it."
            ) from error
