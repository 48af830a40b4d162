"""Tags a file's first sentences one at a time, as a server would, and prints the times as JSON.

python -m experiments.benchmarks.peers.one_by_one structjax|crfsuite DATA MODEL COUNT

Each side imports only what it needs, since the whole process is timed too.
"""

import itertools
import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any


def _opened(side: str, model: str) -> Callable[[list[str]], Any]:
    """Returns the function from a sentence's words to its tags."""
    if side == "structjax":
        import structjax as sj

        return sj.load(model).predict_single
    import pycrfsuite

    from experiments.baselines.crfsuite_command import features

    (tagger := pycrfsuite.Tagger()).open(model)
    return lambda words: tagger.tag(features(words))


def main(side: str, data: str, model: str, count: str) -> None:
    """Prints the median time, and how a token of the slowest sentence compares with the usual."""
    tag, timed = _opened(side, model), []
    with open(data, encoding="utf-8") as file:
        groups = itertools.groupby(map(str.split, file), bool)
        sentences = ([row[0] for row in rows] for filled, rows in groups if filled)
        for words in itertools.islice(sentences, 1 + int(count)):
            began = time.perf_counter()
            tag(words)
            timed.append((time.perf_counter() - began, len(words)))
    if later := timed[1:]:
        slowest, tokens = max(later)
        usual = statistics.median(seconds / tokens for seconds, tokens in later)
        median = statistics.median(seconds for seconds, _ in later)
        print(json.dumps({"median": median, "slowest": slowest / tokens / usual}), file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
