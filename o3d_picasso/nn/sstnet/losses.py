"""SSTNet's losses. A term with nothing to average over is zero."""

import torch
from jaxtyping import Float, Int, Int64
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from o3d_picasso import ops
from o3d_picasso.nn.batch import Batch
from o3d_picasso.nn.sstnet.output import Grouping, Output, Proposals
from o3d_picasso.ops.graph import group_by

POOR_IOU, GOOD_IOU = 0.25, 0.75


def tally(
    a: Int[Tensor, "N"], rows: int, b: Int[Tensor, "N"], columns: int
) -> Int64[Tensor, "rows columns"]:
    """How often each pair of values occurs."""
    return _histogram(b.long().add(a, alpha=columns), rows * columns).view(rows, columns)


def _histogram(values: Int64[Tensor, "N"], count: int) -> Int64[Tensor, "count"]:
    """`bincount` would wait for a GPU, to learn the greatest value."""
    return values.new_zeros(count).scatter_(0, values, 1, reduce="add")


def all_losses(
    output: Output, batch: Batch, class_weights: Float[Tensor, "K"]
) -> dict[str, Tensor]:
    labels, instances = batch.require("labels"), batch.require("instances")
    # From here on 0 is "no instance", which is all that a background class can have.
    instances = (instances + 1) * ((labels < 0) | output.foreground[labels])
    count = int(instances.max()) + 1 if len(instances) else 1
    terms = {"semantic": semantic_loss(output.logits, labels, class_weights)}
    terms |= offset_losses(output.offsets, batch.points, instances, count)
    if output.grouping:
        terms |= grouping_losses(output.grouping, instances, count)
    if output.proposals and output.proposals.score_logits is not None:
        terms["score"] = _soft(
            output.proposals.score_logits, score_targets(output.proposals, instances, count)
        )
    return terms


def semantic_loss(
    logits: Float[Tensor, "N K"], labels: Int64[Tensor, "N"], class_weights: Float[Tensor, "K"]
) -> Tensor:
    """Weighted cross-entropy plus Dice."""
    labelled = labels >= 0
    truth = labels == torch.arange(logits.shape[1], device=labels.device)[:, None]
    log_scores = logits.T.log_softmax(0)  # PyTorch's softmax is slow along a short last axis
    scores, counts = log_scores.exp() * labelled, truth.sum(1, dtype=logits.dtype)
    mass = (counts * class_weights).sum().clamp(min=1e-9)
    likelihood = ((log_scores * truth).sum(1) * class_weights).sum() / mass
    dice = ((scores * truth).sum(1) + 0.5e-5) / (scores.square().sum(1) + (counts + 1.1e-4))
    return (1 - 2 * dice.mean()) * labelled.any() - likelihood


def offset_losses(
    offsets: Float[Tensor, "N 3"],
    points: Float[Tensor, "N 3"],
    instances: Int64[Tensor, "N"],
    count: int,
) -> dict[str, Tensor]:
    centres = ops.neighbour_pool(points, group_by(instances.int(), count), "mean")
    wanted, inside = centres.index_select(0, instances) - points, instances > 0
    weights = inside / (inside.sum() + 1e-6)
    ours, theirs = (v.norm(dim=1) + 1e-8 for v in (offsets, wanted))
    return {
        "offset": ((offsets - wanted).abs() * weights[:, None]).sum(),
        "direction": ((offsets * wanted).sum(1) * (-weights / theirs) / ours).sum(),
    }


def grouping_losses(
    grouping: Grouping, instances: Int64[Tensor, "N"], count: int
) -> dict[str, Tensor]:
    """Two nodes belong together as often as a random point of each shares its instance."""
    members, forest = grouping.members, grouping.forest
    shares = tally(members.rows, len(members), instances[members.sources], count)
    shares = forest.inherit(shares * members.inverse_counts[:, None])
    together = shares[forest.children].prod(1).sum(1)
    terms = {"split": _soft(grouping.split_logits, together.expand(2, -1))}
    if grouping.clique_logits is not None:
        belongs = (shares[grouping.candidates] * shares[grouping.hubs[grouping.hub_of]]).sum(1)
        terms["refine"] = _soft(grouping.clique_logits, belongs)
    return terms


def score_targets(
    proposals: Proposals, instances: Int64[Tensor, "N"], count: int
) -> Float[Tensor, "P"]:
    common = tally(proposals.proposal, len(proposals.sizes), instances[proposals.points], count)
    iou = common / (proposals.sizes[:, None] + _histogram(instances, count) - common)
    iou[:, 0] = 0
    return ((iou.amax(1) - POOR_IOU) / (GOOD_IOU - POOR_IOU)).clamp(0, 1)


def _soft(logits: Tensor, targets: Tensor) -> Tensor:
    reduction = "mean" if logits.numel() else "sum"
    return binary_cross_entropy_with_logits(logits.float(), targets, reduction=reduction)
