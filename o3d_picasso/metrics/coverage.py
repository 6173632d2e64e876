"""S3DIS's instance scores: coverage, weighted coverage, precision and recall."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from o3d_picasso.metrics.overlaps import Overlaps

MATCH = 0.5


def coverage(scenes: Sequence[Overlaps], classes: Sequence[int]) -> Float[np.ndarray, "classes 4"]:
    """Computes the four instance scores that are usual for S3DIS.

    Cov is the mean, over a scene's true instances, of the best IoU with a prediction. WCov weighs
    that mean by the instances' sizes. Both are then averaged over the scenes that hold the class.
    Precision and recall count the predictions with an IoU of 0.5 or more, over all scenes.

    Args:
        scenes: Each scene's overlaps.
        classes: The labels to score.

    Returns:
        [classes, 4] Cov, WCov, precision and recall. NaN for a class without true instances.
    """
    table = np.full((len(classes), 4), np.nan)
    for row, label in enumerate(classes):
        covers, correct, predictions, instances = [], 0, 0, 0
        for scene in scenes:
            theirs = scene.true_labels == label
            iou = scene.iou[scene.labels == label][:, theirs]
            correct += (iou >= MATCH).any(1).sum()
            predictions, instances = predictions + iou.shape[0], instances + iou.shape[1]
            if theirs.any():
                best = iou.max(0, initial=0)
                covers.append([best.mean(), np.average(best, weights=scene.true_sizes[theirs])])
        if instances:
            table[row] = *np.mean(covers, 0), correct / max(predictions, 1), correct / instances
    return table
