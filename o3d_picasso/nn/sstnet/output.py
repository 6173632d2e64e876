"""What SSTNet's stages hand on: N points, M foreground superpoints, I merges and P proposals."""

import math
from dataclasses import dataclass
from functools import cached_property

from jaxtyping import Bool, Float, Int32, Int64
from torch import Tensor

from o3d_picasso.ops.graph import Graph
from o3d_picasso.ops.tree import Forest


@dataclass(eq=False)
class Grouping:
    members: Graph  # the points of each of the M leaves
    forest: Forest
    split_logits: Float[Tensor, "2 I"]
    candidates: Int64[Tensor, "L"]  # the leaves below the nodes at which the descent stopped
    hubs: Int64[Tensor, "H"]  # those nodes
    hub_of: Int64[Tensor, "L"]
    clique_logits: Float[Tensor, "L"] | None


@dataclass(eq=False)
class Proposals:
    """Disjoint sets of points: `points[i]` lies in proposal `proposal[i]`."""

    points: Int32[Tensor, "S"]
    proposal: Int32[Tensor, "S"]
    sizes: Int64[Tensor, "P"]
    labels: Int64[Tensor, "P"]
    confidences: Float[Tensor, "P"]
    score_logits: Float[Tensor, "P"] | None


@dataclass(eq=False)
class Output:
    """A stage that has not begun leaves its field None."""

    logits: Float[Tensor, "N classes"]
    offsets: Float[Tensor, "N 3"]
    foreground: Bool[Tensor, "classes"]
    grouping: Grouping | None = None
    proposals: Proposals | None = None

    @cached_property
    def scores(self) -> Float[Tensor, "N classes"]:
        return self.logits.detach().T.softmax(0).T

    @cached_property
    def labels(self) -> Int64[Tensor, "N"]:
        return self.logits.detach().max(1).indices

    def is_finite(self) -> bool:
        return math.isfinite(self.logits.detach().sum() + self.offsets.detach().sum())
