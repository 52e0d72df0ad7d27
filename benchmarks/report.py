"""Results as text: lines for the terminal, and the tables of the manual."""

import re
from collections import Counter, defaultdict
from pathlib import Path

from benchmarks.groups import GROUPS
from benchmarks.results import Reading, Row

COLUMNS = ("work", "ours", "value", "error", "beside", "value", "error", "ratio", "goal", "result")


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.3g}"


def _quantity(value: float | None, unit: str) -> str:
    if value is None:
        return ""
    if unit == "s" and value > 0:
        scales = ((1, "s"), (1e-3, "ms"), (1e-6, "µs"))
        scale, unit = next((pair for pair in scales if value >= pair[0]), (1e-9, "ns"))
        value /= scale
    return f"{_number(value)} {unit}".strip()


def _reading_cells(reading: Reading | None) -> list[str]:
    if reading is None:
        return ["", "", ""]
    style = ".1f" if reading.error_unit else ".1e"
    error = "" if reading.error is None else f"{reading.error:{style}}{reading.error_unit}"
    return [reading.label, _quantity(reading.value, reading.unit), error]


def _cells(row: Row) -> list[str]:
    ratio = goal = ""
    if row.peer is not None and row.score is not None:
        cost = "memory" if row.ours.unit.endswith("B") else "time"
        ratio = f"{_number(row.score)}x the {'speed' if row.at_most is None else cost}"
    for sign, bound in (("≥", row.at_least), ("≤", row.at_most)):
        if bound is not None:
            goal = f"{sign} {_quantity(bound, row.ours.unit) if row.peer is None else f'{bound:g}x'}"
    return [row.work, *_reading_cells(row.ours), *_reading_cells(row.peer), ratio, goal, row.verdict]


def line(row: Row) -> str:
    work, *sides, ratio, goal, verdict = _cells(row)
    ours, theirs = (
        " ".join(filter(None, [f"{label}:" if value else label, value, error and f"(error {error})"]))
        for label, value, error in (sides[:3], sides[3:])
    )
    return f"  {verdict:<12} " + " | ".join(
        filter(None, [work, ours, theirs, ratio, goal and f"goal {goal}"])
    )


def rows_of(record: dict) -> list[Row]:
    return [Row.from_record(row) for row in record["rows"]]


def tally(records: dict[str, dict]) -> str:
    counts = Counter(row.verdict for record in records.values() for row in rows_of(record))
    parts = [f"{counts['met']} goals met", f"{counts['missed']} missed"]
    parts += [f"{counts[kind]} rows: {kind}" for kind in ("not measured", "wrong result") if counts[kind]]
    parts += [f"{name} failed" for name, record in records.items() if record["failure"]]
    return ", ".join(parts) + "."


def _table(rows: list[Row]) -> list[str]:
    """Columns that are empty throughout are left out, and so is what repeats the row above."""
    body = [_cells(row) for row in rows]
    for cells, row, above in zip(body[1:], rows[1:], rows, strict=False):
        # The work, our reading and the peer's end at columns 1, 4 and 8.
        alike = [row.work == above.work, row.ours == above.ours, row.peer == above.peer, False]
        repeated = (0, 1, 4, 8)[alike.index(False)]
        cells[:repeated] = [""] * repeated
    kept = [column for column in range(len(COLUMNS)) if any(cells[column] for cells in body)]
    grid = [COLUMNS, ["---"] * len(COLUMNS), *body]
    return ["| " + " | ".join(cells[column] for column in kept) + " |" for cells in grid]


def _leads(rows: list[Row]) -> str:
    """Our speed as a multiple of each peer's, over the rows that have such a goal."""
    scores = defaultdict(list)
    for row in rows:
        if row.at_least and row.peer and row.score:
            scores[row.peer.label.partition(",")[0]].append(row.score)
    spans = {name: dict.fromkeys(map(_number, (min(each), max(each)))) for name, each in scores.items()}
    return "; ".join(f"{name}: {' to '.join(span)}" for name, span in spans.items())


def summary(records: dict[str, dict]) -> str:
    """A line for each group that races another solver, and one for the rest."""

    def met(rows: list[Row]) -> str:
        counts = Counter(row.verdict for row in rows)
        return f"{counts['met']} of {counts.total() - counts['']}"

    lines, rest = ["| work | times as fast as | goals met |", "| --- | --- | --- |"], []
    for name, record in records.items():
        rows, title = rows_of(record), GROUPS[name].title
        if GROUPS[name].cores == 1 and (leads := _leads(rows)):
            anchor = re.sub(r"[^\w-]", "", title.lower().replace(" ", "-"))
            lines.append(f"| [{title}](#{anchor}) | {leads} | {met(rows)} |")
        else:
            rest += rows
    return "\n".join([*lines, f"| Latency, memory, scaling, GPU machine code and the rest | | {met(rest)} |"])


def markdown(records: dict[str, dict]) -> str:
    def distinct(key: str) -> str:
        return "; ".join(dict.fromkeys(record[key] for record in records.values()))

    lines = [f"Command: `make bench`. Hardware: {distinct('hardware')}.", ""]
    lines += [f"Software: {list(records.values())[-1]['software']}.", "", tally(records)]
    for name, group in GROUPS.items():
        lines += ["", f"### {group.title}", "", f"`python -m benchmarks {name}`"]
        if name not in records:
            lines += ["", "Not run."]
            continue
        record = records[name]
        if record["rows"]:
            lines += ["", *_table(rows_of(record))]
        if record["failure"]:
            lines += ["", f"This group stopped early: {record['failure']}."]
        for diagram in record["diagrams"]:
            lines += ["", f"![{diagram['title']}](figures/{diagram['name']}.png)"]
    return "\n".join(lines)


def rewrite_page(page: Path, records: dict[str, dict]) -> None:
    text = page.read_text()
    for part, content in (("summary", summary(records)), ("results", markdown(records))):
        begin, end = f"<!-- begin {part} -->", f"<!-- end {part} -->"
        text = f"{text.split(begin)[0]}{begin}\n{content}\n{end}{text.split(end)[1]}"
    page.write_text(text)
