"""Open3D-ML's model interface, over a `Segmenter`."""

from collections.abc import Mapping
from typing import Any, ClassVar

import torch

from o3d_picasso import inference, options
from o3d_picasso.errors import InputError
from o3d_picasso.inference import checkpoint
from o3d_picasso.io import Scan
from o3d_picasso.models.optimizer import Optimization, build_optimizer
from o3d_picasso.nn import Batch
from o3d_picasso.open3d_ml import BaseModel, own_options, split_name, to_scan
from o3d_picasso.transforms import Prepared, augment

FROM_THE_DATA = ("background", "class_weights", "scan_size")


class SegmentationModel(BaseModel):
    """The network is built later, because its classes come from the data set or the checkpoint."""

    Segmenter: ClassVar[type[inference.Segmenter]]

    def __init__(self, ckpt_path: Any = None, start_from: Any = None, **arguments: Any) -> None:
        ckpt_path, start_from = (
            None if path in (None, "", "null") else str(path) for path in (ckpt_path, start_from)
        )
        super().__init__(**{"name": type(self).__name__, "ckpt_path": ckpt_path, **arguments})
        self.trans_point_sampler = None  # a closure, which cannot be pickled
        self.ckpt_path, self.start_from = ckpt_path, ckpt_path or start_from
        self.given = own_options(arguments)
        inherited = self._inherited(self.start_from) if self.start_from else {}
        self.settings = options.parse(
            self.Segmenter.Settings, options.merged(inherited, self.given), "model"
        )
        self._segmenter: inference.Segmenter | None = None

    def _inherited(self, path: Any) -> dict[str, Any]:
        """A checkpoint's settings, less those that came from its training data."""
        stored = checkpoint.read(path)
        if stored["model"] != self.Segmenter.name:
            raise InputError(f"{path} holds {stored['model']}, not {self.Segmenter.name}")
        return {key: value for key, value in stored["settings"].items() if key not in FROM_THE_DATA}

    @property
    def is_built(self) -> bool:
        return self._segmenter is not None

    @property
    def segmenter(self) -> inference.Segmenter:
        if self._segmenter is None:
            raise InputError("the model has no weights yet: train it, or load a checkpoint")
        return self._segmenter

    def adopt(self, segmenter: inference.Segmenter) -> None:
        self._segmenter, self.network = segmenter, segmenter.network

    def load(self, path: Any, device: torch.device | str | None = None) -> None:
        """Takes the weights, settings and classes of a checkpoint."""
        self._inherited(path)
        self.adopt(inference.load(path, device))

    def preprocess(self, data: Mapping[str, Any] | Scan, attr: Mapping[str, Any]) -> Prepared:
        settings = self.segmenter.settings if self.is_built else self.settings
        scan = to_scan(data, attr.get("path", "the scan"))
        return self.Segmenter.prepare(scan, *self.Segmenter.preparation(settings))

    def transform(self, data: Prepared, attr: Mapping[str, Any]) -> Scan:
        training = split_name(attr["split"]) == "train"
        return augment(data, self.settings.augment, self.rng) if training else data.scan

    def forward(self, inputs: Batch) -> Any:
        return self.segmenter.network(inputs)

    def get_loss(self, Loss: Any, results: Any, inputs: Batch, device: Any) -> tuple[Any, Any, Any]:
        """The loss, the labels and the network's output. `Loss` is not needed."""
        return (
            sum(self.segmenter.network.losses_of(results, inputs).values()),
            inputs.labels,
            results,
        )

    def get_optimizer(self, cfg_pipeline: Optimization) -> tuple[Any, Any]:
        return build_optimizer(self.segmenter.network, cfg_pipeline)

    def inference_begin(self, data: Mapping[str, Any] | Scan) -> None:
        self._scan = to_scan(data)
        self._prepared = self.segmenter.prepared(self._scan)
        self.eval()

    def inference_preprocess(self) -> Batch:
        return self.segmenter.batch_of(self._prepared.scan)

    def inference_end(self, inputs: Batch, results: Any) -> bool:
        with torch.no_grad():
            self.inference_result = self.segmenter.result(results, self._scan, self._prepared)
        return True
