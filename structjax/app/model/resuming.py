"""Tells whether a run resumes an older checkpoint, whose defaults it must then keep."""

import os

from structjax.app.options import Options

# The keys by which a checkpoint's description says that it is newer than format 1, and than 2.
CLIPPING_MARK, TEXT_MARK = "fences", "word counts"


def resumes_format_1(options: Options) -> bool:
    """Returns whether the checkpoint is from before clipping and the trial of kernels."""
    return _resumes_without(CLIPPING_MARK, options)


def resumes_format_2(options: Options) -> bool:
    """Returns whether the checkpoint is from before word counts, miss weights and found rules."""
    return _resumes_without(TEXT_MARK, options)


def _resumes_without(mark: str, options: Options) -> bool:
    if options.checkpoint is None or not os.path.exists(options.checkpoint):
        return False
    from structjax.host import checkpoint

    return mark not in checkpoint.saved_job(options.checkpoint)
