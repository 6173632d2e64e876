"""A run's folder: who may write to it, and the checkpoints from which it continues."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from o3d_picasso import options
from o3d_picasso.errors import InputError
from o3d_picasso.inference import checkpoint
from o3d_picasso.models import Model
from o3d_picasso.training.settings import TrainingSettings, decisive

PATIENCE = 7  # seconds; a killed run's loader workers hold its lock for up to five


def checkpoint_path(logs: Path, which: str) -> Path:
    return logs / "checkpoint" / f"{which}.pth"


def find_checkpoint(logs: Path, *preferred: str) -> Path | None:
    paths = (checkpoint_path(logs, which) for which in preferred)
    return next((path for path in paths if path.exists()), None)


@contextmanager
def owning(logs: Path) -> Iterator[None]:
    """Keeps a second run out, and clears away what a killed one was writing."""
    try:
        lock = FileLock(logs / ".lock").acquire(timeout=PATIENCE)
    except Timeout:
        raise InputError(
            f"another run is training in {logs}: choose another --main_log_dir"
        ) from None
    with lock:
        for partial in logs.glob("checkpoint/.*.partial"):
            partial.unlink()
        yield


def earlier_state(logs: Path, identity: dict[str, Any], kind: type[Model]) -> dict[str, Any] | None:
    """The latest checkpoint in `logs`, which must be of the run with this `identity`."""
    if not (path := find_checkpoint(logs, "last", "best")):
        return None
    state = checkpoint.read(path)
    # Reading the settings back gives those added since the run started their defaults.
    earlier = state.get("run", {})
    earlier["model"] = options.plain(options.parse(kind, state["settings"], "model"))
    if earlier["model"]["prepare"]["upright"] is None:
        earlier["model"]["prepare"]["upright"] = identity["model"]["prepare"]["upright"]
    earlier["pipeline"] = decisive(
        options.parse(TrainingSettings, earlier.get("pipeline", {}), "pipeline")
    )
    if changes := options.differences(earlier, identity):
        raise InputError(
            f"{logs} holds another run: {'; '.join(changes)}."
            " Choose another --main_log_dir, or remove that folder"
        )
    return state


@contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Lists Ctrl-C and SIGTERM, so that a step can finish and be saved. A second Ctrl-C acts at once."""
    heard: list[int] = []

    def note(number: int, _: Any) -> None:
        if number == signal.SIGINT and number in heard:
            raise KeyboardInterrupt
        heard.append(number)

    in_main = threading.current_thread() is threading.main_thread()
    before = {n: signal.signal(n, note) for n in (signal.SIGINT, signal.SIGTERM) if in_main}
    try:
        yield heard
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
