"""Open3D-ML's pipeline interface, for both kinds of segmentation."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial, reduce
from operator import iadd
from pathlib import Path
from typing import Any, ClassVar

import torch

from o3d_picasso import inference, options
from o3d_picasso.datasets import ScanDataset, adapted
from o3d_picasso.errors import InputError
from o3d_picasso.inference import Result
from o3d_picasso.inference.device import choose_device
from o3d_picasso.inference.transfer import transfer
from o3d_picasso.io import Scan, write_json
from o3d_picasso.models import SegmentationModel
from o3d_picasso.open3d_ml import (
    BasePipeline,
    integer_seed,
    own_options,
    to_results,
    to_scan,
)
from o3d_picasso.pipelines.display import console, progress_bar, say, show_scores
from o3d_picasso.pipelines.ranks import Ranks
from o3d_picasso.pipelines.run import find_checkpoint, owning
from o3d_picasso.pipelines.samples import PreparedSplit
from o3d_picasso.pipelines.scoring import SemanticScorer
from o3d_picasso.pipelines.training import PipelineOptions, Trainer
from o3d_picasso.transforms import cache
from o3d_picasso.transforms.loader import Samples
from o3d_picasso.vis.tensorboard import add_prediction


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
        self.options = options.parse(PipelineOptions, own_options(arguments), "pipeline")
        self.seed = integer_seed(arguments.get("seed"), arguments.get("rank", 0))
        self.split = arguments.get("split", "train")
        dataset = None if dataset is None else adapted(dataset)
        # As rank 0 the base class makes the log folder, and fails if another process just did.
        super().__init__(
            model, dataset, "cpu", name=type(self).__name__, rank=1, **options.plain(self.options)
        )
        self.device = choose_device(arguments.get("device"), arguments.get("device_ids"))
        self.ranks = Ranks.join(self.device)
        self.rank = self.ranks.rank
        # run_pipeline.py tests on rank 0 alone.
        self.testers = Ranks() if distributed else self.ranks
        console.quiet = not self.ranks.leads
        self.logs = Path(self.cfg.logs_dir)
        self.logs.mkdir(parents=True, exist_ok=True)
        self.cfg_tb: dict[str, str] = {}

    @property
    def data(self) -> ScanDataset:
        if self.dataset is None:
            raise InputError("the pipeline has no data set")
        return self.dataset

    def run_train(self) -> None:
        """Trains from scratch or from `ckpt_path`, or continues the run in the log folder."""
        if self.split not in ("train", "training", "test"):  # the script trains on any other word
            raise InputError(f"--split must be train or test, not {self.split}")
        with owning(self.logs) if self.ranks.leads else nullcontext():
            training = self._prepared(self._paths("train"), "training")
            validation = self._prepared(self.data.get_split_list("val"), "validation")
            self._build_model(training, validation)
            origin = {
                "seed": self.seed,
                "ckpt_path": self.model.start_from,
                "the training data's digest": training.digest,
                "the validation data's digest": validation.digest,
            }
            sizes, repeats = [scan.size for scan in training.summaries], self.options.repeats
            samples = Samples(
                training.entries * repeats, sizes * repeats, self.model.settings.augment, self.seed
            )
            trainer = Trainer(self.model, self.options, samples, self.logs, self.ranks, origin)
            weights = sum(parameter.numel() for parameter in self.model.parameters())
            say(
                f"Training {weights:,} weights on {len(training)} scans, on {self._where(self.ranks)}."
            )
            trainer.fit(
                partial(self._validate, validation) if len(validation) else None,
                self.Scorer.decisive,
                notes={key: text for key, text in self.cfg_tb.items() if key != "readme"},
            )
            self.ranks.gather(None)  # nobody goes on to test before the leader has saved
        self.model.ckpt_path = None  # from here on, the run's own checkpoints count
        say(f"Checkpoints and TensorBoard curves are in {self.logs}")

    def _prepared(self, paths: Sequence[Path], title: str) -> PreparedSplit:
        split = PreparedSplit(self.data, paths, self.model.Segmenter, self.model.settings)
        start = self.ranks.rank / self.ranks.count
        return split.fill(f"Preparing {title} scans", self.options.num_workers > 0, start)

    def _build_model(self, training: PreparedSplit, validation: PreparedSplit) -> None:
        kind, names = self.model.Segmenter, self.data.class_names
        settings = kind.adapt(self.model.settings, names, training.summaries)
        with torch.random.fork_rng([]):
            torch.manual_seed(self.seed)
            segmenter = kind(settings, names)
        for scan in training.summaries + validation.summaries:
            segmenter.check_colors(scan.name, scan.coloured)
        if path := self.model.start_from:
            transfer(inference.load(path, "cpu"), segmenter, path)
        segmenter.network.to(self.device)
        self.model.adopt(segmenter)

    def _validate(self, split: PreparedSplit, writer: Any, epoch: int) -> dict[str, Any]:
        def predict(index: int, scan: Scan) -> Result:
            result = self.model.segmenter.predict_prepared(scan, cache.load(split.entries[index]))
            if index == 0:
                add_prediction(writer, self.data.name_of(split.paths[0]), scan, result, epoch)
            return result

        return self._score(split.paths, predict, self.ranks, "Validating").scores()

    def _score(
        self,
        paths: Sequence[Path],
        predict: Callable[[int, Scan], Result],
        ranks: Ranks,
        title: str,
    ) -> SemanticScorer:
        scorer = self.Scorer(self.model.segmenter)
        with progress_bar() as bar:
            for index in bar.track(ranks.share(range(len(paths))), description=title):
                scan = self.data.checked(paths[index])
                scorer.add(scan, predict(index, scan))
        return reduce(iadd, ranks.gather(scorer))

    def run_test(self) -> dict[str, Any]:
        """Labels the test split, saves the predictions, and scores whatever has labels."""
        paths = self._paths("test")
        self._load_for_testing(len(paths))
        if not self.data.test_result_folder:
            self.data.test_result_folder = self.logs / "predictions"
        targets = [self.data.result_path(self.data.name_of(path)) for path in paths]

        def predict(index: int, scan: Scan) -> Result:
            result = self.model.segmenter.predict(scan, self.options.votes)
            result.save(targets[index], scan)
            return result

        self.scorer = self._score(paths, predict, self.testers, "Testing")
        scores = self.report(self.scorer, self.logs)
        say(f"Predictions: {self.data.test_result_folder}")
        for submission in self.data.submit(paths) if self.testers.leads else ():
            say(f"Submission: {submission}")
        return scores

    def report(self, scorer: SemanticScorer, folder: Path) -> dict[str, Any]:
        scores = scorer.scores()
        if self.testers.leads:
            write_json(folder / "metrics.json", scores)
        if scores["oa"] is None:
            say("The test scans have no labels, so there is nothing to score.")
        else:
            show_scores(scores)
            say(f"Scores: {folder / 'metrics.json'}")
        return scores

    def _load_for_testing(self, scans: int) -> None:
        path = self.load_ckpt(self.model.ckpt_path)
        segmenter, names = self.model.segmenter, self.data.class_names
        if segmenter.class_names != names:
            raise InputError(
                f"{path} was trained on the classes {', '.join(segmenter.class_names)},"
                f" but the data set has {', '.join(names)}"
            )
        stored = options.plain(segmenter.settings)
        asked = options.parse(
            type(segmenter.settings), options.merged(stored, self.model.given), "model"
        )
        if changes := options.differences(stored, options.plain(asked), "model."):
            say(f"The checkpoint keeps its settings, although {'; '.join(changes)}.")
        say(f"Testing {path} on {scans} scans, on {self._where(self.testers)}.")

    def run_inference(self, data: Mapping[str, Any] | Scan) -> dict[str, Any]:
        """Labels a `Scan`, or a dictionary with the keys that `get_data` returns."""
        if not self.model.is_built:
            self.load_ckpt(self.model.ckpt_path)
        return to_results(self.model.segmenter.predict(to_scan(data), self.options.votes))

    def load_ckpt(self, ckpt_path: str | Path | None = None) -> Path:
        """Loads `ckpt_path`, or else this run's best checkpoint, or else its last."""
        if ckpt_path:
            self.model.ckpt_path = str(ckpt_path)
        elif self.dataset is not None and self.data.tests_on_validation:
            ckpt_path = find_checkpoint(self.logs, "last")  # test data never picks a checkpoint
        else:
            ckpt_path = find_checkpoint(self.logs, "best", "last")
        if ckpt_path is None:
            raise InputError(
                f"there is no checkpoint in {self.logs}: train first, or give --ckpt_path"
            )
        self.model.load(ckpt_path, self.device)
        return Path(ckpt_path)

    def _paths(self, split: str) -> list[Path]:
        if not (paths := self.data.get_split_list(split)):
            place = self.data.cfg.dataset_path or self.data.name
            raise InputError(f"{place} has no scans to {split} on: {self.data.missing(split)}")
        return paths

    def _where(self, ranks: Ranks) -> str:
        return (
            f"{ranks.count} {self.device.type} processes" if ranks.count > 1 else str(self.device)
        )
