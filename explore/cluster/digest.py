"""Makes a worker's many spans into one, so that a driver can keep up with a thousand workers."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from engines.events import Ended, Event, Phase, Span
from explore.sweep.executor import Lost


def digest(events: Sequence[Event | Lost], clock_offset: float) -> Iterator[Event | Lost]:
    """Each job's spans become one, which comes before its other events. No total changes."""
    job: list[Event | Lost] = []
    for place, event in enumerate(events, 1):
        job.append(event)
        if isinstance(event, Ended | Lost) or place == len(events):
            spans = (each for each in job if isinstance(each, Span))
            for _, alike in groupby(spans, lambda span: span.cores):
                yield _merged(list(alike), clock_offset)
            yield from (each for each in job if not isinstance(each, Span))
            job = []


def _merged(spans: Sequence[Span], offset: float) -> Span:
    last, start = spans[-1], spans[0].start
    sums: dict[tuple[Phase, int], list[float]] = defaultdict(lambda: [0.0, 0.0, 0])
    sums[last.phase, last.checkpoint] = [0.0, 0.0, 0]  # the first, which says where the job is now
    for part in (part for span in spans for part in span.parts):
        own = sums[part.phase, part.checkpoint]
        own[0] += part.share * (part.end - part.start)
        own[1] += part.cpu_seconds
        own[2] += part.work
    whole, times = last.end - start, (start + offset, last.end + offset)
    first, *others = (
        Span(*key, *times, cpu, int(work), last.cores, seconds / whole if whole else 0)
        for key, (seconds, cpu, work) in sums.items()
    )
    return replace(first, others=tuple(others))
