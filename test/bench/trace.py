"""Traces of GPU jobs: reading one, and making one up."""

import csv
import math
import random
from dataclasses import dataclass
from pathlib import Path

NODE_GPUS = 8
COLUMNS = ("submit", "duration", "gpus", "limit")
MAX_SECONDS = 10**10


class TraceError(Exception):
    pass


@dataclass(frozen=True)
class Job:
    submit: int
    duration: int
    gpus: int
    limit: int  # 0 for none.

    @property
    def pods(self) -> int:
        return -(-self.gpus // NODE_GPUS)


def _whole_number(row: dict[str, str], column: str, least: int) -> int:
    text = row.get(column, "").strip()
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if not (least <= number <= MAX_SECONDS and number.is_integer()):
        raise TraceError(f"{column} is '{text}'; give a whole number from {least} to {MAX_SECONDS}")
    return int(number)


def _job(row: dict[str, str], most_nodes: int) -> Job:
    job = Job(_whole_number(row, "submit", 0), _whole_number(row, "duration", 0), _whole_number(row, "gpus", 1),
              _whole_number(row, "limit", 1) if row.get("limit", "").strip() else 0)
    if job.pods > most_nodes:
        raise TraceError(f"{job.gpus} GPUs need {job.pods} nodes, and the largest worker has {most_nodes}")
    return job


def read(path: Path, most_nodes: int) -> list[Job]:
    with path.open(newline="", encoding="utf-8-sig") as file:
        reader = csv.reader(file)
        rows = (row for row in reader if "".join(row).strip())
        try:
            header = [name.strip().lower() for name in next(rows, [])]
            if missing := [column for column in COLUMNS[:3] if column not in header]:
                raise TraceError(f"there is no column {missing[0]}; the columns are {','.join(COLUMNS)}")
            return [_job(dict(zip(header, row)), most_nodes) for row in rows]
        except (TraceError, csv.Error, UnicodeDecodeError) as error:
            raise TraceError(f"{path}, line {reader.line_num}: {error}") from None


def synthetic(jobs: int, gpus: int, seed: int, with_limits: bool) -> list[Job]:
    """Sweeps of small jobs and single large ones, most by day, that keep four fifths of so many GPUs busy.

    Run times are log-normal, and longer for larger jobs. A limit is one to four times the run time.
    """
    dice = random.Random(seed)
    batches: list[list[tuple[int, int]]] = []
    left = jobs
    while left:
        size = dice.choices((1, 2, 4, 8, 16, 32, 64), (30, 10, 12, 32, 9, 5, 2))[0]
        count = min(left, int(dice.paretovariate(1.2)) if size < NODE_GPUS else 1, 200)
        typical = dice.lognormvariate(math.log(3600 * size**0.4), 1.0)
        batches.append([(size, 1 + int(typical * dice.lognormvariate(0, 0.4))) for _ in range(count)])
        left -= count
    span = sum(size * duration for batch in batches for size, duration in batch) / (0.8 * gpus)
    trace = []
    for batch in batches:
        submit = dice.uniform(0, span)
        while dice.uniform(0, 3) > 2 + math.sin(2 * math.pi * submit / 86400):
            submit = dice.uniform(0, span)
        for size, duration in batch:
            limit = int(duration * dice.uniform(1, 4))
            trace.append(Job(int(submit), duration, size, limit if with_limits else 0))
    return trace
