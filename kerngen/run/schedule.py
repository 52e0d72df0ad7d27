"""Cuts a batch into chunks, and sends what they yield to a store or into moments."""

import time
from collections.abc import Iterator

from kerngen.results.failures import Failures
from kerngen.results.moments import Moments, block_length, block_ranges
from kerngen.results.outputs import Outputs, Range
from kerngen.results.unpack import unpack
from kerngen.run.store import Store
from kerngen.run.task import Piece
from kerngen.run.workers import Workers

# Stored pieces are small enough that a crash loses little, and large enough not to litter the disk.
_STORED_PIECE_BYTES = 2**25
_STORED_PIECES = 64
_CHECKPOINT_SECONDS = 2.0


def stored_size(workers: Workers, wanted: int | None) -> int:
    """The trajectories in a piece of a new store."""
    usual = min(workers.usual_size(), workers.holding(_STORED_PIECE_BYTES))
    return workers.piece_size(
        wanted or min(usual, max(workers.least_size, workers.batch.size // _STORED_PIECES))
    )


def solve_to_store(workers: Workers, store: Store) -> Failures:
    """Solve and write the pieces that the store lacks."""
    layout, saves = workers.task.layout, workers.batch.times.saves
    failures = Failures()

    def missing() -> Iterator[Range]:
        nonlocal failures
        for start, stop in store.pieces():
            stored = store.stored_failures(start)
            if stored is None:
                yield start, stop
            else:
                failures += stored
                workers.bar.update(stop - start)

    def collect(piece: Piece) -> None:
        nonlocal failures
        box = store.box(piece.start)
        shape = tuple(side.stop - side.start for side in box)
        store.write_tally(piece.start, piece.failures)
        outputs = Outputs(*piece.result)
        store.write(
            box, unpack(layout, shape, saves, outputs, piece.failures, workers.task.array_facts).arrays
        )
        failures += piece.failures

    workers.run(missing(), collect)
    return failures


def solve_to_moments(workers: Workers, wanted: int | None, moments: Moments, store: Store | None) -> None:
    """Add what `moments` lacks. A store keeps a checkpoint of them."""
    batch = workers.batch
    if store:
        store.restore_moments(moments)
        workers.bar.update(moments.position.done)
    due = time.monotonic() + _CHECKPOINT_SECONDS

    def collect(piece: Piece) -> None:
        nonlocal due
        moments.add(piece.start, piece.stop, piece.result, piece.failures)
        if store and (started := time.monotonic()) > due:
            store.save_moments(moments)
            # Large checkpoints come seldom enough to take a twentieth of the time.
            due = started + max(_CHECKPOINT_SECONDS, 20 * (time.monotonic() - started))

    block, size = block_length(workers.task.layout, batch.times.saves), workers.piece_size(wanted)
    ranges = block_ranges(batch.size, batch.samples or 1, block, size, moments.position.done)
    try:
        workers.run(ranges, collect, ordered=True)
    finally:
        if store:
            store.save_moments(moments)
