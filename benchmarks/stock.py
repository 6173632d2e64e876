"""Open3D-ML's own networks at their bundled configs, each set up to take a whole scene at once."""

from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import open3d._ml3d
import open3d.ml.torch as ml3d
import torch
import yaml

CONFIGS = {
    "SparseConvUnet": "sparseconvunet_scannet",
    "RandLANet": "randlanet_s3dis",
    "KPFCNN": "kpconv_s3dis",
}
ATTRIBUTES = {"split": "val"}


def build(name, mesh, **changes):
    path = Path(open3d._ml3d.__file__).with_name("configs") / f"{CONFIGS[name]}.yml"
    with TemporaryDirectory() as folder, chdir(folder):  # KPFCNN leaves a file where it is built
        model = getattr(ml3d.models, name)(**yaml.safe_load(path.read_text())["model"] | changes)
    model.device, points = "cpu", mesh.vertices.numpy()
    colors = np.random.default_rng(0).uniform(0, 255, points.shape)
    return model, model.preprocess({"point": points, "feat": colors}, ATTRIBUTES)


def collated(model, data):
    sample = [{"data": model.transform(dict(data), ATTRIBUTES), "attr": ATTRIBUTES}]
    if model.cfg.batcher == "DefaultBatcher":
        return ml3d.dataloaders.DefaultBatcher().collate_fn(sample)["data"]
    return ml3d.dataloaders.ConcatBatcher("cpu", model.cfg.name).collate_fn(sample)["data"]


def sparse_conv_unet(mesh, classes):
    model, data = build("SparseConvUnet", mesh, num_classes=classes, device="cpu")
    batch, labels = collated(model, data), torch.randint(classes, (len(data["point"]),))
    return model, lambda: batch, lambda: torch.nn.functional.cross_entropy(model(batch), labels)


def point_network(name, mesh):
    """Their neighbour searches, which the loader would run, are timed as ours are. Thinning is not."""
    model, data = build(name, mesh, max_in_points=10**9, batch_limit=10**9)
    order = np.random.default_rng(0).permutation(len(data["point"]))
    model.trans_point_sampler = lambda pc, **_: (pc[order], order, np.zeros(3, "f4"))
    return model, lambda: collated(model, data)
