"""Open3D-ML's pipeline interface, for both kinds of segmentation."""

from collections.abc import Mapping
from functools import partial
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar

import torch

from o3d_picasso import inference, options
from o3d_picasso.errors import InputError
from o3d_picasso.inference import Result
from o3d_picasso.io import Scan, write_json
from o3d_picasso.models import SegmentationModel
from o3d_picasso.open3d_ml import BasePipeline, choose_device, integer_seed, own_options, to_scan
from o3d_picasso.pipelines.display import say, show_scores
from o3d_picasso.pipelines.samples import PreparedSplit, scans_of
from o3d_picasso.pipelines.scoring import SemanticScorer
from o3d_picasso.pipelines.training import PipelineOptions, Trainer, find_checkpoint
from o3d_picasso.transforms.loader import Samples


class SegmentationPipeline(BasePipeline):
    Model: ClassVar[type[SegmentationModel]]
    Scorer: ClassVar[type[SemanticScorer]]

    def __init__(
        self,
        model: SegmentationModel,
        dataset: Any = None,
        distributed: bool = False,
        **arguments: Any,
    ) -> None:
        if not isinstance(model, self.Model):
            raise InputError(
                f"{type(self).__name__} runs {self.Model.__name__}, not {type(model).__name__}"
            )
        if distributed:
            raise InputError("training runs on one device: give --device_ids a single id")
        self.options = options.parse(PipelineOptions, own_options(arguments), "pipeline")
        self.seed = integer_seed(arguments.get("seed"))
        self.split = arguments.get("split", "train")
        super().__init__(
            model, dataset, "cpu", name=type(self).__name__, **options.plain(self.options)
        )
        self.device = choose_device(arguments.get("device"), arguments.get("device_ids"))
        self.logs = Path(self.cfg.logs_dir)
        self.cfg_tb: dict[str, str] = {}

    @property
    def class_names(self) -> tuple[str, ...]:
        if self.dataset is None:
            raise InputError("the pipeline has no data set")
        return tuple(self.dataset.label_to_names.values())

    def run_train(self) -> None:
        """Trains from scratch or from `ckpt_path`, or continues the run in the log folder."""
        if self.split not in (
            "train",
            "training",
            "test",
        ):  # the script trains on anything but "test"
            raise InputError(f"--split must be train or test, not {self.split}")
        prepare = partial(self.model.Segmenter.prepare, settings=self.model.settings)
        splits = self._split("train"), self.dataset.get_split("val")
        with TemporaryDirectory(dir=self.logs, prefix=".prepared") as folder:
            training = PreparedSplit(splits[0], "training", prepare, Path(folder))
            validation = PreparedSplit(splits[1], "validation", prepare, Path(folder))
            self._build_model(training, validation)
            origin = {
                "seed": self.seed,
                "ckpt_path": self.model.ckpt_path,
                "the training data's digest": training.digest,
                "the validation data's digest": validation.digest,
            }
            trainer = Trainer(self.model, self.options, self.logs, origin)
            weights = sum(parameter.numel() for parameter in self.model.parameters())
            say(f"Training {weights:,} weights on {len(training)} scans, on {self.device}.")
            trainer.fit(
                Samples(training.files, self.model.settings.augment, self.seed),
                partial(self._validate, validation) if len(validation) else None,
                self.Scorer.decisive,
                notes={key: text for key, text in self.cfg_tb.items() if key != "readme"},
            )
        self.model.ckpt_path = None  # from here on, the run's own checkpoints count
        say(f"Checkpoints and TensorBoard curves are in {self.logs}")

    def _build_model(self, training: PreparedSplit, validation: PreparedSplit) -> None:
        kind, names = self.model.Segmenter, self.class_names
        settings = kind.adapt(self.model.settings, names, (each.scan for each in training))
        with torch.random.fork_rng([]):
            torch.manual_seed(self.seed)
            segmenter = kind(settings, names)
        for each in chain(training, validation):
            segmenter.check(each.scan)
        if self.model.ckpt_path:
            _start_from(self.model.ckpt_path, segmenter)
        segmenter.network.to(self.device)
        self.model.adopt(segmenter)

    def _validate(self, validation: PreparedSplit) -> dict[str, Any]:
        scorer, scans = self.Scorer(self.model.segmenter), scans_of(validation.split, "Validating")
        for (scan, _), prepared in zip(scans, validation, strict=True):
            scorer.add(scan, self.model.segmenter.predict_prepared(scan, prepared))
        return scorer.scores()

    def run_test(self) -> dict[str, Any]:
        """Labels the test split, saves the predictions, and scores whatever has labels."""
        split = self._split("test")
        path = self.load_ckpt(self.model.ckpt_path)
        segmenter = self.model.segmenter
        if segmenter.class_names != self.class_names:
            raise InputError(
                f"{path} was trained on the classes {', '.join(segmenter.class_names)},"
                f" but the data set has {', '.join(self.class_names)}"
            )
        stored = options.plain(segmenter.settings)
        asked = stored | {
            k: v for k, v in options.plain(self.model.settings).items() if v is not None
        }
        if changes := options.differences(stored, asked, "model."):
            say(f"The checkpoint keeps its settings, although {'; '.join(changes)}.")
        say(f"Testing {path} on {len(split)} scans, on {self.device}.")
        if not getattr(self.dataset, "test_result_folder", None):
            self.dataset.test_result_folder = self.logs / "predictions"
        scorer = self.Scorer(segmenter)
        for scan, attr in scans_of(split, "Testing"):
            result = segmenter.predict(scan, self.options.votes)
            scorer.add(scan, result)
            self.dataset.save_test_result(_as_results(result), attr)
        scores = scorer.scores()
        write_json(self.logs / "metrics.json", scores)
        if scores["oa"] is None:
            say("The test scans have no labels, so there is nothing to score.")
        else:
            show_scores(scores)
        say(f"Scores: {self.logs / 'metrics.json'}")
        say(f"Predictions: {self.dataset.test_result_folder}")
        return scores

    def run_inference(self, data: Mapping[str, Any] | Scan) -> dict[str, Any]:
        """Labels a `Scan`, or a dictionary with the keys that `get_data` returns."""
        if not self.model.is_built:
            self.load_ckpt(self.model.ckpt_path)
        return _as_results(self.model.segmenter.predict(to_scan(data), self.options.votes))

    def load_ckpt(self, ckpt_path: str | Path | None = None) -> Path:
        """Loads `ckpt_path`, or else this run's best checkpoint, or else its last."""
        if ckpt_path:
            self.model.ckpt_path = str(ckpt_path)
        else:
            ckpt_path = find_checkpoint(self.logs, "best", "last")
        if ckpt_path is None:
            raise InputError(
                f"there is no checkpoint in {self.logs}: train first, or give --ckpt_path"
            )
        self.model.load(ckpt_path, self.device)
        return Path(ckpt_path)

    def _split(self, name: str) -> Any:
        split = self.dataset.get_split(name)
        if not len(split):
            raise InputError(
                f"{self.dataset.cfg.dataset_path} has no scans to {name} on: expected {name}/*.ply"
            )
        return split


def _as_results(result: Result) -> dict[str, Any]:
    """Open3D-ML's `predict_labels` and `predict_scores`, and the other fields likewise."""
    return {
        f"predict_{key}": value
        for key, value in vars(result).items()
        if key != "class_names" and value is not None
    }


def _start_from(path: str, segmenter: inference.Segmenter) -> None:
    earlier = inference.load(path, "cpu")
    try:
        if earlier.class_names != segmenter.class_names:
            raise RuntimeError
        segmenter.network.load_state_dict(earlier.network.state_dict())
    except RuntimeError:
        before, after = (
            {
                "model": options.plain(each.settings) | {"name": each.name},
                "classes": each.class_names,
            }
            for each in (earlier, segmenter)
        )
        raise InputError(
            f"{path} does not fit the model: {'; '.join(options.differences(before, after))}"
        ) from None
