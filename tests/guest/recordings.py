"""Single windows, from a recording that a guest made."""
from dataclasses import dataclass

import batches

SWITCHED = 4
STOPPED = 7


@dataclass(frozen=True)
class Window:
    labels: dict
    verdict: int
    seconds: float
    error: float  # of its length in cycles, relative; None if it was rejected


def read(recording):
    return [batches.decode(piece) for piece in batches.split(recording)]


def windows(recording):
    found = []
    for batch in read(recording):
        counts = iter(batch.samples.counts)
        s = batch.samples
        for verdict, group, labels, us in zip(s.verdict, s.group, s.label_set, s.period_us):
            group, error = batch.sampling.groups[group], None
            if verdict <= batches.schema().CROSSED_MODULE:
                cycles, *_ = [next(counts) for _ in group.counters]
                error = cycles / group.window_cycles - 1
            named = {label.name: label.value for label in batch.label_sets[labels].labels}
            found.append(Window(named, verdict, us / 1e6, error))
    return found


def share_on_length(recording, process, excused=()):
    """Rejected windows count as misses, unless a change of thread or `excused` rejected them."""
    judged = [w for w in windows(recording)
              if w.labels["process"] == process and w.verdict not in (SWITCHED, *excused)]
    assert len(judged) > 500
    return sum(w.error is not None and abs(w.error) <= 0.05 for w in judged) / len(judged)


def losses(recording, reason):
    return sum(loss.count for batch in read(recording) for loss in batch.losses
               if loss.reason == reason)
