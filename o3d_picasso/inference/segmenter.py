"""A trained model, and the way from its network's output back to a scan's own vertices."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike

import numpy as np
import torch
from jaxtyping import Float

from o3d_picasso.console import warn
from o3d_picasso.data import Prepared, collate, vary
from o3d_picasso.data.fingerprints import Fingerprint
from o3d_picasso.data.frames import extent
from o3d_picasso.data.pose import find_pose
from o3d_picasso.data.prepare import MEMORY
from o3d_picasso.errors import InputError
from o3d_picasso.inference.cores import on_idle_cores
from o3d_picasso.inference.faces import face_labels
from o3d_picasso.inference.geometry import Geometry, as_scan
from o3d_picasso.inference.result import Result
from o3d_picasso.inference.scores import WHOLE, ClassScores
from o3d_picasso.inference.smoothing import smoothed
from o3d_picasso.inference.tiles import stitch, tiles_of
from o3d_picasso.io import Scan
from o3d_picasso.models import InstanceModel, Instances, Model, Prediction
from o3d_picasso.nn import Batch

MIN_CONFIDENCE = 0.5
ABSURD = 8  # times the size of any training scan
SCORE_BYTES = 16  # for each vertex and class of a tile: its logits, and their copies


class Segmenter:
    """A model with its classes and its network: all that is needed to label a scan.

    `load` returns one with trained weights. Its `torch.nn.Module` is `network`.

    Args:
        model: The kind of network, and its options.
        class_names: The name of each label.
    """

    def __init__(self, model: Model, class_names: Sequence[str]) -> None:
        self.model, self.class_names = model, tuple(class_names)
        self.network = model.build(self.class_names)
        self.trained_on: dict[str, Fingerprint] | None = None  # by name, where that is known

    @on_idle_cores()
    def predict(
        self,
        scan: Scan | str | PathLike[str] | Float[np.ndarray, "N 3"] | Geometry,
        votes: int = 1,
        memory: float = MEMORY,
        min_confidence: float = MIN_CONFIDENCE,
    ) -> Result:
        """Labels a scan's own vertices. A model of rooms first stands the scan up.

        Args:
            scan: A `Scan`, a file, an [N, 3] array of points, or an Open3D mesh or cloud.
            votes: How many views of it to average. The first is the scan as it is.
            memory: Gigabytes for the network. A scan that needs more is cut into overlapping tiles.
            min_confidence: Objects that the model is less sure of are left out. Give 0 to score AP.

        Returns:
            A class for each of the N vertices, and the objects if the model finds them.
        """
        if votes < 1 or not memory > 0:
            raise InputError(f"votes and memory must be positive, not {votes} and {memory}")
        if not 0 <= min_confidence <= 1:
            raise InputError(f"min_confidence must be from 0 to 1, not {min_confidence}")
        scan = as_scan(scan)
        colors = scan.colors if self.model.uses_color else None
        bare = replace(
            scan, colors=colors, labels=None, face_labels=None, instances=None, confidences=None
        )
        prepared = self.prepared(bare, memory)
        return self.predict_prepared(scan, prepared, votes, memory, min_confidence)

    def prepared(self, scan: Scan, memory: float = MEMORY) -> Prepared:
        """Checks that the model suits `scan`, and prepares it."""
        model = self.model
        model.check_colors(scan.name, scan.colors is not None)
        pose = find_pose(scan) if model.prepare.upright else None
        if model.scan_size and model.prepare.frame != "shape" and not (pose and pose.is_room):
            _check_size(scan, *model.scan_size)
        return model.preparer()(scan, pose, max(memory, MEMORY / 4))

    @torch.no_grad()
    def predict_prepared(
        self,
        scan: Scan,
        prepared: Prepared,
        votes: int = 1,
        memory: float = MEMORY,
        min_confidence: float = 0.0,
    ) -> Result:
        """`predict`, for a scan that has been prepared already."""
        model = self.model
        if votes > 1 and model.task == "instances":
            raise InputError(f"{model.name} takes one view of a scan: votes must be 1")
        self.network.eval()
        whole = model.prepare.frame == "shape"  # whose parts mean nothing alone
        tiles = tiles_of(
            prepared.scan,
            lambda part: whole or self.bytes_for(part) <= memory * 1e9,
            model.tile_overlap,
            prepared.storeys,
        )
        scores = ClassScores.empty(len(prepared.scan.points), len(self.class_names))
        rng, parts = np.random.default_rng(0), []
        for tile in tiles:
            logits, instances = self._voted(tile.scan, votes, rng)
            if not logits.sum().isfinite():
                raise InputError(f"the network's output for {scan.name} is not finite")
            scores.put(tile.index[tile.core], logits if tile.core.all() else logits[tile.core])
            if instances is not None:
                parts.append((tile.index, tile.core, instances))

        shared = scores.shared_by(prepared.source)
        result = Result(self.class_names, shared.labels(), shared, scan=scan, pose=prepared.pose)
        if isinstance(model, InstanceModel):
            found = stitch(parts) if len(parts) > 1 else parts[0][2]
            found = _carried(found, prepared, model.smallest_instance)
            _add_instances(result, found, scan, min_confidence)
        result.face_labels = face_labels(scan, result.labels, scores, prepared)
        return result

    def bytes_for(self, scan: Scan) -> float:
        """A little more than labelling a prepared scan takes. A model allows for a few classes."""
        more_classes = max(len(self.class_names) - WHOLE, 0)
        return self.model.bytes_for(scan) + SCORE_BYTES * more_classes * len(scan.points)

    def batch_of(self, scan: Scan) -> Batch:
        """A prepared scan, on the network's device."""
        return collate([scan]).to(next(self.network.parameters()).device)

    def _voted(self, scan: Scan, votes: int, rng: np.random.Generator) -> Prediction:
        logits, instances = self.model.predict(self.network, self.batch_of(scan))
        for _ in range(votes - 1):
            view = self.batch_of(vary(scan, self.model.augment, rng))
            logits += self.model.predict(self.network, view).logits
        if self.model.smoothing:
            logits = smoothed(logits, scan, self.model.smoothing)
        return Prediction(logits.div_(votes), instances)


def _carried(found: Instances, prepared: Prepared, smallest: int) -> Instances:
    """The large enough instances, on the original vertices, from the most confident down."""
    large = found.sizes >= smallest
    found = replace(found, of_vertex=np.append(found.of_vertex, np.int32(-1))[prepared.source])
    order = np.argsort(-found.confidences, kind="stable")
    return found.select(order[(large & (found.sizes > 0))[order]])


def _add_instances(result: Result, found: Instances, scan: Scan, min_confidence: float) -> None:
    """An instance's vertices all take its class, even if it is too doubtful to be listed."""
    inside = found.of_vertex >= 0
    result.labels[inside] = found.labels[found.of_vertex[inside]]
    result.unlisted = int((found.confidences < min_confidence).sum())
    found = found.select(np.flatnonzero(found.confidences >= min_confidence))
    result.instances, result.instance_labels = found.of_vertex, found.labels
    result.confidences, result.boxes = found.confidences, scan.boxes(found.of_vertex)


def _check_size(scan: Scan, narrowest: float, tallest: float) -> None:
    x, y, z = sides = extent(scan)
    seen = f"{scan.name} measures {x:.3g} x {y:.3g} x {z:.3g} m"
    if z > ABSURD * max(tallest, narrowest):
        raise InputError(
            f"{seen}, but the model was trained on scans up to {tallest:.3g} m high."
            " Give its --units (cm, mm, ft or in), and its --up if that is not z"
        )
    if sides.max() < narrowest / ABSURD and len(scan.points) > 1000:
        raise InputError(
            f"{seen}, but the model was trained on scans from {narrowest:.3g} m across."
            " Check --units, and that the model suits this kind of scan"
        )
    if z > 1.2 * tallest and min(x, y) <= tallest:
        warn(f"{seen}, which is high for this model. If z is not up, give --up.")
