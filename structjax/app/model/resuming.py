"""Tells whether a run resumes an older checkpoint, whose defaults it must then keep."""

import dataclasses
import os

from structjax.app.options import ONLINE_LEARNERS, Options

# The keys by which a checkpoint's description says that it is newer than format 1, 2 and 3.
CLIPPING_MARK, TEXT_MARK, GROWTH_MARK = "fences", "word counts", "large kernels"


def resumes_format_1(options: Options) -> bool:
    """Returns whether the checkpoint is from before clipping and the trial of kernels."""
    return _resumes_without(CLIPPING_MARK, options)


def resumes_format_2(options: Options) -> bool:
    """Returns whether the checkpoint is from before word counts, miss weights and found rules."""
    return _resumes_without(TEXT_MARK, options)


def resumes_format_3(options: Options) -> bool:
    """Returns whether the checkpoint is from before large kernels' passes and landmarks changed."""
    return _resumes_without(GROWTH_MARK, options)


def bounded_as_in_format_3(
    options: Options, sites: int, is_wide: bool, by_landmarks: bool
) -> Options:
    """Returns the landmarks or the budget that such a checkpoint's run was given."""
    if sites <= (10_000 if is_wide else 100_000):
        return options
    fitting = 2 ** (2**29 // sites).bit_length() // 2
    if options.learner in ONLINE_LEARNERS and not (by_landmarks and fitting >= 512):
        return dataclasses.replace(options, budget=2000)
    count = min(1024 if is_wide else 2048, max(fitting, 512))
    return dataclasses.replace(options, landmarks=count if by_landmarks else None)


def _resumes_without(mark: str, options: Options) -> bool:
    if options.checkpoint is None or not os.path.exists(options.checkpoint):
        return False
    from structjax.host import checkpoint

    return mark not in checkpoint.saved_job(options.checkpoint)
