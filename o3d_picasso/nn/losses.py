"""The loss of any network that gives each vertex a class."""

import torch
from jaxtyping import Float, Int64
from torch import Tensor
from torch.nn.functional import cross_entropy

from o3d_picasso import ops
from o3d_picasso.nn.batch import Batch


def class_loss(
    logits: Float[Tensor, "N classes"],
    batch: Batch,
    class_weights: Float[Tensor, "classes"],
    label_smoothing: float = 0.0,
) -> Tensor:
    """Cross-entropy over labelled vertices and faces. A face's logits are its corners' mean."""
    rows, labels = [], []
    if batch.labels is not None:
        rows, labels = [logits], [batch.labels]
    if batch.face_labels is not None:
        thirds = logits.new_full((3, logits.shape[1], 1), 1 / 3)
        mesh = ops.Mesh(batch.points, batch.faces)
        rows.append(ops.vertex2facet(logits, thirds, mesh, interpolate=False))
        labels.append(batch.face_labels)
    truth = torch.cat(labels)
    # Classes along the long axis: PyTorch's softmax is slow along a short last one.
    total = cross_entropy(
        torch.cat(rows).T[None],
        truth[None],
        class_weights,
        ignore_index=-1,
        reduction="none",
        label_smoothing=label_smoothing,
    ).sum()
    return total / (class_weights[truth] * (truth >= 0)).sum().clamp(min=1e-9)


def iou_loss(logits: Float[Tensor, "N classes"], labels: Int64[Tensor, "N"]) -> Tensor:
    """One minus the soft IoU, averaged over the classes that `labels` hold. -1 is no label."""
    truth = labels == torch.arange(logits.shape[1], device=labels.device)[:, None]
    scores = logits.T.softmax(0) * (labels >= 0)
    common, counts = (scores * truth).sum(1), truth.sum(1)
    iou = common / (scores.sum(1) + counts - common + 1)
    return ((1 - iou) * (counts > 0)).sum() / (counts > 0).sum().clamp(min=1)
