"""Our training loop, as Open3D-ML pipelines: one for each task."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

import torch

from o3d_picasso import options, registry
from o3d_picasso.errors import InputError
from o3d_picasso.open3d_ml.bases import BasePipeline, integer_seed, own_options
from o3d_picasso.open3d_ml.conversions import to_results, to_scan
from o3d_picasso.open3d_ml.datasets import reader_of
from o3d_picasso.open3d_ml.models import Model
from o3d_picasso.open3d_ml.tensorboard import add_prediction
from o3d_picasso.training import Run
from o3d_picasso.training.ranks import Ranks


class Pipeline(BasePipeline):
    """Our training loop as an Open3D-ML pipeline. Its attribute `run` does the work.

    Args:
        model: One of this package's models.
        dataset: One of this package's data sets, or any of Open3D-ML's for segmentation.
        distributed: Set by `run_pipeline.py` when it starts several processes.
        **arguments: The options of a config's `pipeline` section.
    """

    task: ClassVar[registry.Task]

    def __init__(
        self, model: Model, dataset: Any = None, distributed: bool = False, **arguments: Any
    ) -> None:
        name = registry.pipeline_for(self.task)
        if not isinstance(model, Model):
            raise InputError(
                f"{name} cannot run {type(model).__name__}: Open3D-ML's own models need its"
                " SemanticSegmentation"
            )
        device = arguments.get("device")
        if distributed and not torch.cuda.is_available():
            device = "cuda"  # the script made cuda:N of --device_ids, which may run on a CPU
        self.run = Run(
            model.state,
            None if dataset is None else reader_of(dataset),
            name,
            integer_seed(arguments.get("seed"), arguments.get("rank", 0)),
            device,
            arguments.get("device_ids"),
            **own_options(arguments),
        )
        self.run.illustrate = add_prediction
        if distributed:  # run_pipeline.py tests on rank 0 alone
            self.run.testers = Ranks()
        # As rank 0 the base class makes the log folder, and fails if another process just did.
        super().__init__(
            model, dataset, "cpu", name=name, rank=1, **options.plain(self.run.settings)
        )
        self.device, self.rank = self.run.device, self.run.ranks.rank
        self.cfg.logs_dir = str(self.run.logs)
        self.split = arguments.get("split", "train")
        self.cfg_tb: dict[str, str] = {}  # the script sets it

    def run_train(self) -> None:
        """Trains from scratch or from `ckpt_path`, or continues the run in the log folder."""
        if self.split not in ("train", "training", "test"):  # the script trains on any other word
            raise InputError(f"--split must be train or test, not {self.split}")
        self.run.notes = {key: text for key, text in self.cfg_tb.items() if key != "readme"}
        self.run.train()
        self.model.adopt_network()

    def run_test(self) -> dict[str, Any]:
        """Labels the test split, saves the predictions, and scores whatever has labels.

        Returns:
            The scores by name, as in `metrics.json`.
        """
        scores = self.run.test()
        self.model.adopt_network()
        return scores

    def run_inference(self, data: Any) -> dict[str, Any]:
        """Labels one scan.

        Args:
            data: A dictionary from a split's `get_data`, or whatever `Segmenter.predict` takes.

        Returns:
            Open3D-ML's `predict_labels` [N] and `predict_scores` [N, classes], and any objects.
        """
        result = self.run.predict(to_scan(data) if isinstance(data, Mapping) else data)
        self.model.adopt_network()
        return to_results(result)

    def load_ckpt(self, ckpt_path: str | Path | None = None) -> Path:
        """Loads weights into the model.

        Args:
            ckpt_path: A checkpoint. By default this run's best, or else its last.

        Returns:
            The path that was loaded.
        """
        path = self.run.load(ckpt_path)
        self.model.adopt_network()
        return path


class MeshSegmentation(Pipeline):
    """The `Pipeline` for models that give each vertex a class, such as PicassoNet."""

    task = "classes"


class InstanceSegmentation(Pipeline):
    """The `Pipeline` for models that find objects too, such as SSTNet."""

    task = "instances"
