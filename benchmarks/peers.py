"""Open3D-ML's own networks, each with a recipe for minutes of one core.

The networks, their thinning, their neighbour searches and their batchers are Open3D-ML's. Its
pipeline's defaults suit days of a GPU, so the loop here lends them all that helps ours: normals,
our augmentation, our loss, Muon, a schedule that ends with the budget, and settled norms.
"""

import time
from contextlib import chdir
from dataclasses import dataclass, replace
from itertools import count, islice
from tempfile import TemporaryDirectory

import numpy as np
import open3d.ml.torch as ml3d
import torch
from open3d._ml3d.datasets.utils import DataProcessing
from scipy.spatial import KDTree
from torch.nn.functional import cross_entropy
from torch.optim.swa_utils import update_bn

from o3d_picasso import Scan, ops
from o3d_picasso.data import AugmentationSettings, Prepared
from o3d_picasso.data.attributes import NORMALS
from o3d_picasso.data.augment import augment
from o3d_picasso.nn.losses import iou_loss
from o3d_picasso.training.muon import Muon

AUGMENT = AugmentationSettings(tilt=0.02, flip=True, stretch=0.15, shift=0.04, color_shift=0.12)
WARMUP, SETTLING = 0.03, 0.03  # shares of the budget
UNCHANGED = {"split": "val"}  # so that Open3D-ML does not augment a second time


@dataclass(frozen=True)
class Recipe:
    grid: float  # metres between the points that the network sees
    width: int
    rate: float
    batch: int
    points: int  # the most in a training sample
    optimizer: type = Muon


class Peer:
    """`prepare`, `train` and `predict`, for the network that a subclass builds and feeds."""

    recipe: Recipe

    def __init__(self, dataset):
        self.dataset, self.classes = dataset, len(dataset.class_names)
        self.rng = np.random.default_rng(0)

    def prepare(self):
        self.scans = [
            self.thinned(self.dataset.checked(path))[0] for path in self.dataset.split("train")
        ]

    def thinned(self, scan):
        """`scan` on the recipe's grid, with normals if it is a mesh; and all its points there."""
        points = scan.upright()
        points = (points - [*points[:, :2].mean(0), 0]).astype("f4")
        mesh = ops.Mesh(torch.from_numpy(points), torch.from_numpy(scan.triangles))
        colors = np.zeros_like(points) if scan.colors is None else scan.colors
        few, features, labels = DataProcessing.grid_subsampling(
            points, np.c_[colors, mesh.vertex_normals], scan.vertex_labels(), self.recipe.grid
        )
        normals = dict(zip(NORMALS[0], features[:, 3:].T, strict=True))
        return Scan(few, colors=features[:, :3], labels=labels, attributes=normals), points

    def train(self, seconds):
        """Trains a fresh network, and returns the CPU seconds and the epochs that it took.

        Building it is not counted: KPFCNN first spends seconds on its kernel's shape.
        """
        torch.manual_seed(0)
        with (
            TemporaryDirectory() as folder,
            chdir(folder),
        ):  # KPFCNN leaves a file where it is built
            self.model = self.build()
        self.model.device = "cpu"
        counts = sum(
            np.bincount(each.labels + 1, minlength=self.classes + 1) for each in self.scans
        )
        weights = torch.tensor((counts[1:].clip(min=1) / counts[1:].max()) ** -0.3).float()
        parameters = [each for each in self.model.parameters() if each.requires_grad]
        views = [as_matrix(each.data) for each in parameters]
        optimizer = self.recipe.optimizer(views, self.recipe.rate, weight_decay=0.1, fused=True)
        batches, steps, started = self.batches(), 0, time.process_time()
        while (left := 1 - (time.process_time() - started) / max(seconds, 1e-3)) > SETTLING:
            for group in optimizer.param_groups:
                group["lr"] = self.recipe.rate * (left - SETTLING) * min((1 - left) / WARMUP, 1)
            inputs, labels = next(batches)
            logits = self.model(inputs).reshape(-1, self.classes)
            loss = cross_entropy(
                logits.T[None], labels[None], weights, ignore_index=-1, label_smoothing=0.05
            )
            self.model.zero_grad()
            (loss + iou_loss(logits, labels)).backward()
            torch.nn.utils.clip_grad_norm_(parameters, 2.0)
            for view, weight in zip(views, parameters, strict=True):
                view.grad = None if weight.grad is None else weight.grad.reshape(view.shape)
            optimizer.step()
            steps += 1
        enough = max(int(2 * SETTLING * steps), 2)  # a forward pass is about half of a step
        update_bn(islice(batches, enough), self.model)
        return time.process_time() - started, steps * self.recipe.batch / len(self.scans)

    def batches(self):
        settings = replace(AUGMENT, max_vertices=self.recipe.points)
        order = (index for _ in count() for index in self.rng.permutation(len(self.scans)))
        while True:
            samples = (
                Prepared(self.scans[i], None, None) for i in islice(order, self.recipe.batch)
            )
            scans = [self.padded(augment(each, settings, self.rng)) for each in samples]
            yield self.inputs(scans), torch.tensor(np.concatenate([s.labels for s in scans])).long()

    def padded(self, scan):
        return scan

    @torch.no_grad()
    def predict(self, scan):
        """Each vertex takes the class of the nearest point that the network saw."""
        few, points = self.thinned(scan)
        few = self.padded(few)
        labels = self.model.eval()(self.inputs([few])).reshape(-1, self.classes).argmax(1).numpy()
        return labels[KDTree(few.points).query(points)[1]]

    def collated(self, samples):
        batch = [{"data": each, "attr": UNCHANGED} for each in samples]
        if self.model.cfg.batcher == "DefaultBatcher":
            return ml3d.dataloaders.DefaultBatcher().collate_fn(batch)["data"]
        return ml3d.dataloaders.ConcatBatcher("cpu", self.model.cfg.name).collate_fn(batch)["data"]

    def whole(self, scan, **options):
        """The model's own `transform`, of all the points in their order."""
        self.model.trans_point_sampler = lambda pc, **_: (pc, np.arange(len(pc)), np.zeros(3, "f4"))
        features = np.column_stack([4 * scan.colors - 2, *scan.attributes.values()])
        data = {"point": scan.points, "feat": features, "label": scan.labels, "search_tree": None}
        return self.model.transform(data, UNCHANGED, **options)


def as_matrix(weight):
    """A view in which Muon recognises a 1 × 1 convolution, or a KPConv's kernel."""
    if weight.ndim == 4:
        return weight.flatten(1)
    return weight.flatten(0, 1) if weight.ndim == 3 else weight


class RandLANet(Peer):
    recipe = Recipe(grid=0.1, width=16, rate=0.006, batch=4, points=2048)

    def build(self):
        return ml3d.models.RandLANet(
            num_classes=self.classes,
            in_channels=9,
            num_neighbors=8,
            dim_features=16,
            dim_output=[self.recipe.width * factor for factor in (1, 2, 4, 8)],
        )

    def padded(self, scan):
        """Its batches are rectangular, and it subsamples by taking the first points."""
        order = self.rng.permutation(len(scan.points))
        return scan.take(np.resize(order, max(len(order), self.recipe.points)), order)

    def inputs(self, scans):
        return self.collated(map(self.whole, scans))


class KPFCNN(Peer):
    recipe = Recipe(grid=0.1, width=32, rate=0.006, batch=4, points=2048)
    levels, radius = 4, 2.5

    def build(self):
        down, up = ["resnetb_strided", "resnetb"], ["nearest_upsample", "unary"]
        return ml3d.models.KPFCNN(
            lbl_values=list(range(self.classes)),
            num_classes=self.classes,
            ignored_label_inds=[],
            architecture=["simple", *down * (self.levels - 1), *up * (self.levels - 1)],
            num_layers=self.levels,
            first_subsampling_dl=self.recipe.grid,
            first_features_dim=self.recipe.width,
            conv_radius=self.radius,
            in_features_dim=10,
            reduce_fc=True,  # its other head ends in a ReLU, and has no norm
            augment_color=1.0,
            max_in_points=10**9,
            batch_limit=10**9,
        )

    def inputs(self, scans):
        return self.collated(self.whole(scan, is_test=True) for scan in scans)


class SparseConvUnet(Peer):
    recipe = Recipe(grid=0.1, width=16, rate=0.006, batch=2, points=4096)

    def build(self):
        return ml3d.models.SparseConvUnet(
            device="cpu", num_classes=self.classes, multiplier=self.recipe.width
        )

    def inputs(self, scans):
        return self.collated(map(self.in_voxels, scans))

    def in_voxels(self, scan):
        """Its input layer takes exactly three features."""
        cells = np.floor((scan.points - scan.points.min(0)) / self.recipe.grid)
        cells += self.rng.integers(64, size=3).astype("f4") + 0.5
        features = scan.points[:, 2] - 1, scan.attributes["nz"], 4 * scan.colors.mean(1) - 2
        data = {"point": cells, "feat": np.column_stack(features), "label": scan.labels}
        return self.model.transform(data, UNCHANGED)
