"""Each vertex's class probabilities, in memory that does not grow with the number of classes."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Float, Float32, Int, Int32

WHOLE = 32  # up to this many classes, every probability is kept
LIKELIEST = 8  # with more, only this many are, and the other classes share what is left


@dataclass(frozen=True, eq=False)
class ClassScores:
    """A table with K rows, which the N vertices of a scan share as they share prepared vertices."""

    class_count: int
    logs: Float32[np.ndarray, "K kept"]  # of the probabilities
    classes: (
        Int32[np.ndarray, "K kept"] | None
    )  # whose they are, likeliest first; None if all are kept
    row_of: Int32[np.ndarray, "N"]  # -1 for a vertex that has no scores

    @classmethod
    def empty(cls, rows: int, class_count: int) -> "ClassScores":
        """A table for `put` to fill."""
        is_whole = class_count <= WHOLE
        shape = rows, class_count if is_whole else LIKELIEST
        classes = None if is_whole else np.empty(shape, np.int32)
        return cls(
            class_count, np.empty(shape, np.float32), classes, np.arange(rows, dtype=np.int32)
        )

    @classmethod
    def from_probabilities(cls, scores: Float[np.ndarray, "N classes"]) -> "ClassScores":
        table = cls.empty(*scores.shape)
        table.put(table.row_of, torch.tensor(scores, dtype=torch.float32).clamp(min=1e-30).log())
        return table

    def put(self, rows: Int[np.ndarray, "Q"], logits: Float[torch.Tensor, "Q classes"]) -> None:
        logs = logits.log_softmax(1)
        if self.classes is not None:
            logs, classes = logs.topk(LIKELIEST)
            self.classes[rows] = classes.cpu().numpy()
        self.logs[rows] = logs.cpu().numpy()

    def shared_by(self, row_of: Int32[np.ndarray, "N"]) -> "ClassScores":
        return replace(self, row_of=row_of)

    def labels(self) -> Int32[np.ndarray, "N"]:
        """Each vertex's likeliest class, or -1."""
        best = self.logs.argmax(1) if self.classes is None else self.classes[:, 0]
        return np.append(best, -1).astype(np.int32).take(self.row_of)

    def log_rows(self, vertices: Int[np.ndarray, "Q"] | slice) -> Float32[np.ndarray, "Q classes"]:
        """The logarithm of every class's probability at these vertices."""
        rows = self.row_of[vertices]
        table = logs = self.logs.take(rows, 0)
        if self.classes is not None:
            table = self._log_rest(logs)[:, None].repeat(self.class_count, 1)
            np.put_along_axis(table, self.classes.take(rows, 0), logs, 1)
        table[rows < 0] = -np.inf
        return table

    def of(self, labels: Int[np.ndarray, "N"]) -> Float32[np.ndarray, "N"]:
        """The probability of each vertex's label, and 0 where it has none."""
        if self.classes is None:
            logs = self.logs[self.row_of, labels]
        else:
            logs = self._log_rest(self.logs).take(self.row_of)
            for classes, column in zip(self.classes.T, self.logs.T, strict=True):
                logs = np.where(classes.take(self.row_of) == labels, column.take(self.row_of), logs)
        return np.exp(logs) * ((labels >= 0) & (self.row_of >= 0))

    def _log_rest(self, logs: Float32[np.ndarray, "Q kept"]) -> Float32[np.ndarray, "Q"]:
        """Of each class that is not kept. Rounding never lifts it above one that is."""
        share = (1 - np.exp(logs).sum(1)) / (self.class_count - LIKELIEST)
        return np.minimum(np.log(share.clip(min=1e-30)), logs[:, -1])
