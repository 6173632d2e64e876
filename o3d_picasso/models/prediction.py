"""What a model says of the N vertices of one prepared scan."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int, Int32
from torch import Tensor


@dataclass(frozen=True, eq=False)
class Instances:
    """P objects among N vertices. No vertex is in two of them.

    Attributes:
        of_vertex: [N] Each vertex's object, or -1.
        labels: [P] Each object's class.
        confidences: [P] Each object's confidence, from 0 to 1.
    """

    of_vertex: Int32[np.ndarray, "N"]
    labels: Int32[np.ndarray, "P"]
    confidences: Float[np.ndarray, "P"]

    def select(self, order: Int[np.ndarray, "Q"]) -> "Instances":
        """The objects in `order`, numbered from 0."""
        numbers = np.full(len(self.labels) + 1, -1, np.int32)  # the last is for -1
        numbers[order] = np.arange(len(order))
        return Instances(numbers[self.of_vertex], self.labels[order], self.confidences[order])

    @property
    def sizes(self) -> Int[np.ndarray, "P"]:
        return np.bincount(self.of_vertex + 1, minlength=len(self.labels) + 1)[1:]


class Prediction(NamedTuple):
    """A model's output for the N vertices of one prepared scan.

    Attributes:
        logits: [N, classes] Each vertex's class scores, before the softmax.
        instances: The objects, if the model finds them.
    """

    logits: Float[Tensor, "N classes"]
    instances: Instances | None = None
