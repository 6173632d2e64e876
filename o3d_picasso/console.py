"""The one way to print. Where several processes share a run, the first speaks for all."""

import sys


def is_heard() -> bool:
    """Whether this process is alone, or is rank 0."""
    distributed = sys.modules.get("torch.distributed")  # too slow to import just for this
    return not (distributed and distributed.is_initialized() and distributed.get_rank())


def say(message: str) -> None:
    """Prints progress or a result, on standard output."""
    if is_heard():
        print(message, flush=True)


def warn(message: str) -> None:
    """Prints a notice beside the results, on standard error."""
    if is_heard():
        print(message, file=sys.stderr, flush=True)


def report_error(message: object) -> None:
    """Prints a command's error, from any process, since it may be the only one that failed."""
    print(f"o3d-picasso: error: {message}", file=sys.stderr, flush=True)
