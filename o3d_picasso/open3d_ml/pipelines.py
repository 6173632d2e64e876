"""Our training loop, as Open3D-ML pipelines: one for each task."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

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
    """Takes one of our models, and any Open3D-ML segmentation data set. `run` does the work."""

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
        self.run = Run(
            model.state,
            None if dataset is None else reader_of(dataset),
            name,
            integer_seed(arguments.get("seed"), arguments.get("rank", 0)),
            arguments.get("device"),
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
        """Labels the test split, saves the predictions, and scores whatever has labels."""
        scores = self.run.test()
        self.model.adopt_network()
        return scores

    def run_inference(self, data: Any) -> dict[str, Any]:
        """Labels a dictionary with the keys that `get_data` returns, or whatever `predict` takes."""
        result = self.run.predict(to_scan(data) if isinstance(data, Mapping) else data)
        self.model.adopt_network()
        return to_results(result)

    def load_ckpt(self, ckpt_path: str | Path | None = None) -> Path:
        """Loads `ckpt_path`, or else this run's best checkpoint, or else its last."""
        path = self.run.load(ckpt_path)
        self.model.adopt_network()
        return path


class MeshSegmentation(Pipeline):
    """For models that give each vertex a class. The keywords are a config's `pipeline` section."""

    task = "classes"


class InstanceSegmentation(Pipeline):
    """For models that find objects too. The keywords are a config's `pipeline` section."""

    task = "instances"
