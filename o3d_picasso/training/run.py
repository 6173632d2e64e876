"""A model, a data set and a log folder: training, testing and the checkpoints between them."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial, reduce
from operator import iadd
from pathlib import Path
from typing import Any

import torch

from o3d_picasso import inference, options, registry
from o3d_picasso.console import say
from o3d_picasso.data import cache
from o3d_picasso.data.datasets import ScanDataset
from o3d_picasso.data.fingerprints import KnownScans, fingerprint_of
from o3d_picasso.data.labels import matching_labels, renumbered
from o3d_picasso.data.loader import Samples
from o3d_picasso.data.pose import are_rooms
from o3d_picasso.errors import InputError
from o3d_picasso.inference import Result, Segmenter
from o3d_picasso.inference.device import choose_device
from o3d_picasso.inference.saving import check_replaceable
from o3d_picasso.io import Scan
from o3d_picasso.models import Model
from o3d_picasso.training.display import progress_bar, show_classes
from o3d_picasso.training.folder import find_checkpoint, owning
from o3d_picasso.training.leaks import check_unseen, read_fingerprints
from o3d_picasso.training.loop import Trainer
from o3d_picasso.training.model_state import ModelState
from o3d_picasso.training.ranks import Ranks
from o3d_picasso.training.scoring import SemanticScorer, report_scores, scorer_for
from o3d_picasso.training.settings import TrainingSettings
from o3d_picasso.training.splits import PreparedSplit
from o3d_picasso.training.transfer import transfer

JUDGED = 7  # training scans, to tell whether the data set is of rooms

# Takes TensorBoard's writer, a scan's name, the scan, its result and the epoch.
Illustrator = Callable[[Any, str, Scan, Result, int], None]


class Run:
    """Trains and tests a model. `build_run` makes one from a config.

    Args:
        model: The config's `model` section, and the weights once there are any.
        dataset: The scans to train and test on. `predict` needs none.
        name: The pipeline's name, which must suit the model.
        seed: Decides the first weights, the batches and the augmentation. By default 0.
        device: "cpu", "cuda" or "cuda:N". By default a GPU, if there is one.
        device_ids: The GPUs to use, one for each process.
        **given: The other options of the config's `pipeline` section.
    """

    def __init__(
        self,
        model: ModelState,
        dataset: ScanDataset | None,
        name: str | None = None,
        seed: int | None = None,
        device: str | None = None,
        device_ids: Sequence[int] | None = None,
        **given: Any,
    ) -> None:
        kind = model.kind
        if name not in (None, right := registry.pipeline_for(kind.task)):
            raise InputError(f"the pipeline for {kind.name} is {right}, not {name}")
        if "max_epochs" in given:  # the flag's name; configs say max_epoch
            given["max_epoch"] = given.pop("max_epochs")
        self.settings = options.parse(TrainingSettings, given, "pipeline")
        if self.settings.votes > 1 and kind.task == "instances":  # now, not when training is over
            raise InputError(f"{kind.name} takes one view of a scan: pipeline.votes must be 1")
        if not str(seed or 0).isdecimal():
            raise InputError(f"--seed must not be negative, and must be a whole number, not {seed}")
        self.model, self._dataset, self.seed = model, dataset, int(seed or 0)
        self.device = choose_device(device, device_ids)
        self.ranks = self.testers = Ranks.join(self.device)
        folder = f"{kind.name}_{dataset.name if dataset else ''}_torch"  # as Open3D-ML names it
        self.logs = Path(self.settings.main_log_dir, folder)
        self.notes: dict[str, str] = {}  # for TensorBoard's text tab
        self.illustrate: Illustrator | None = None  # shown the first validation scan

    @property
    def dataset(self) -> ScanDataset:
        if self._dataset is None:
            raise InputError("the pipeline has no data set")
        return self._dataset

    def train(self) -> None:
        """Trains from scratch or from `ckpt_path`, or continues the run in the log folder."""
        self.logs.mkdir(parents=True, exist_ok=True)
        with owning(self.logs) if self.ranks.leads else nullcontext():
            source, earlier = self.model.start_from, find_checkpoint(self.logs, "last", "best")
            if earlier and source and inference.checkpoint.starter(source):
                self.model.continue_from(earlier)
                source = None
            model = self.model.model(self.dataset.attributes).for_rooms(self._trains_on_rooms)
            training = self._prepared(model, self._paths("train"), "training")
            validation = self._prepared(model, self.dataset.split("val"), "validation")
            segmenter = self._untrained(model, training, validation, source)
            self._check_apart(segmenter, validation)
            self.model.segmenter = segmenter
            origin = {
                "seed": self.seed,
                "ckpt_path": self.model.start_from,
                "the training data's digest": training.digest,
                "the validation data's digest": validation.digest,
            }
            sizes, repeats = [scan.size for scan in training.summaries], self.settings.repeats
            samples = Samples(training.entries * repeats, sizes * repeats, model.augment, self.seed)
            show_classes(segmenter, training.summaries)
            for scan in training.summaries + validation.summaries:
                if scan.stood_up:
                    say(f"{scan.name} is taken to be {scan.stood_up}.")
            trainer = Trainer(segmenter, self.settings, samples, self.logs, self.ranks, origin)
            weights = sum(parameter.numel() for parameter in segmenter.network.parameters())
            where = self._where(self.ranks)
            say(f"Training {weights:,} weights on {len(training)} scans, on {where}.")
            validate = partial(self._validate, validation) if len(validation) else None
            trainer.fit(validate, scorer_for(segmenter).decisive, self.notes)
            self.ranks.all_gather(None)  # nobody goes on to test before the leader has saved
        self.model.ckpt_path = None  # from here on, the run's own checkpoints count
        say(f"Checkpoints and TensorBoard curves are in {self.logs}")

    def test(self) -> dict[str, Any]:
        """Labels the test split, saves the predictions, and scores whatever has labels.

        Returns:
            The scores by name, which are also saved as `metrics.json` in the log folder.
        """
        dataset, paths = self.dataset, self._paths("test")
        folder = dataset.result_folder(self.logs / "predictions")
        targets = [folder / f"{dataset.name_of(path)}.ply" for path in paths]
        for target in () if self.settings.force else targets:
            check_replaceable(target, self.model.kind.task == "instances")
        source, segmenter = self.load(self.model.ckpt_path), self.model.segmenter
        self._check_classes(source)
        seen = self._training_scans(source)
        if changes := self.model.overruled():
            say(f"The checkpoint keeps its settings, although {'; '.join(changes)}.")
        say(f"Testing {source} on {len(paths)} scans, on {self._where(self.testers)}.")

        def predict(index: int, scan: Scan) -> Result:
            check_unseen(seen, scan.name, fingerprint_of(scan), "test")
            result = segmenter.predict(scan, self.settings.votes, min_confidence=0)
            result.save(targets[index], force=self.settings.force)
            dataset.keep(paths[index], result)
            return result

        self.scorer = self._score(paths, predict, self.testers, "Testing")
        scores = self.report(self.scorer, self.logs)
        say(f"Predictions: {folder}")
        for submission in dataset.submit(targets) if self.testers.leads else ():
            say(f"Submission: {submission}")
        return scores

    def predict(self, scan: Any) -> Result:
        """Labels a scan, loading this run's checkpoint if need be.

        Args:
            scan: Whatever `Segmenter.predict` takes.

        Returns:
            A class for each vertex, and the objects if the model finds them.
        """
        if not self.model.has_weights:
            self.load(self.model.ckpt_path)
        return self.model.segmenter.predict(scan, self.settings.votes)

    def load(self, ckpt_path: str | Path | None = None) -> Path:
        """Loads weights into the model.

        Args:
            ckpt_path: A checkpoint. By default this run's best, or else its last.

        Returns:
            The path that was loaded.
        """
        if ckpt_path:
            self.model.ckpt_path = str(ckpt_path)
        elif self._dataset is not None and self.dataset.tests_on_validation:
            ckpt_path = find_checkpoint(self.logs, "last")  # test data never picks a checkpoint
        else:
            ckpt_path = find_checkpoint(self.logs, "best", "last")
        if ckpt_path is None:
            raise InputError(
                f"there is no checkpoint in {self.logs}: train first, or give --ckpt_path"
            )
        self.model.load(ckpt_path, self.device)
        return Path(ckpt_path)

    def report(self, scorer: SemanticScorer, folder: Path) -> dict[str, Any]:
        """Prints the scores, and saves them in `folder`."""
        return report_scores(scorer, folder / "metrics.json" if self.testers.leads else None)

    def _trains_on_rooms(self) -> bool:
        paths = self._paths("train")
        return are_rooms(map(self.dataset.checked, paths[:: -(-len(paths) // JUDGED)]))

    def _prepared(self, model: Model, paths: Sequence[Path], title: str) -> PreparedSplit:
        split = PreparedSplit(self.dataset, paths, model.preparer())
        start = self.ranks.rank / self.ranks.count
        return split.fill(f"Preparing {title} scans", self.settings.num_workers > 0, start)

    def _untrained(
        self, model: Model, training: PreparedSplit, validation: PreparedSplit, path: str | None
    ) -> Segmenter:
        """The network as it is before the first step, with the weights of any checkpoint `path`."""
        names = self.dataset.class_names
        model = model.adapted(names, training.summaries)
        for scan in training.summaries + validation.summaries:
            model.check_colors(scan.name, scan.coloured)
        with torch.random.fork_rng([]):
            torch.manual_seed(self.seed)
            segmenter = Segmenter(model, names)
        segmenter.trained_on = {
            self.dataset.name_of(path): scan.fingerprint
            for path, scan in zip(training.paths, training.summaries, strict=True)
        }
        if path:
            source = inference.load(path, "cpu")
            transfer(source, segmenter, path)
            for name, fingerprint in (source.trained_on or {}).items():
                segmenter.trained_on[f"{name} of {Path(path).name}"] = fingerprint
        segmenter.network.to(self.device)
        return segmenter

    def _check_apart(self, segmenter: Segmenter, validation: PreparedSplit) -> None:
        seen = KnownScans((segmenter.trained_on or {}).items())
        for scan in validation.summaries:
            check_unseen(seen, scan.name, scan.fingerprint, "validation")
        if self.dataset.may_repeat_scans:
            paths, parallel = self.dataset.split("test"), self.settings.num_workers > 0
            for name, fingerprint in read_fingerprints(self.dataset, paths, parallel).items():
                check_unseen(seen, name, fingerprint, "test")

    def _training_scans(self, source: Path) -> KnownScans:
        """Those that the checkpoint lists. If it has no list, the data set's stand in for them."""
        scans = self.model.segmenter.trained_on
        if (
            scans is None
            and self.dataset.may_repeat_scans
            and not inference.checkpoint.starter(source)
        ):
            parallel = self.settings.num_workers > 0
            scans = read_fingerprints(self.dataset, self.dataset.split("train"), parallel)
        return KnownScans((scans or {}).items())

    def _check_classes(self, source: Path) -> None:
        names, known = self.dataset.class_names, self.model.segmenter.class_names
        matches = matching_labels(names, known)
        if unknown := [name for label, name in enumerate(names) if label not in matches]:
            raise InputError(
                f"{source} was trained on the classes {', '.join(known)},"
                f" but the data set also has {', '.join(unknown)}"
            )

    def _validate(self, split: PreparedSplit, writer: Any, epoch: int) -> dict[str, Any]:
        def predict(index: int, scan: Scan) -> Result:
            result = self.model.segmenter.predict_prepared(scan, cache.load(split.entries[index]))
            if index == 0 and writer and self.illustrate:
                self.illustrate(writer, self.dataset.name_of(split.paths[0]), scan, result, epoch)
            return result

        scorer = self._score(split.paths, predict, self.ranks, "Validating")
        return {"loss": scorer.loss} | scorer.scores()

    def _score(
        self,
        paths: Sequence[Path],
        predict: Callable[[int, Scan], Result],
        ranks: Ranks,
        title: str,
    ) -> SemanticScorer:
        """The data set's classes are matched to the model's by name."""
        segmenter = self.model.segmenter
        scorer = scorer_for(segmenter, self.dataset.class_groups)
        labels = matching_labels(self.dataset.class_names, segmenter.class_names)
        with progress_bar() as bar:
            for index in bar.track(ranks.share(range(len(paths))), description=title):
                scan = self.dataset.checked(paths[index])
                result = predict(index, scan)
                if scan.class_names != segmenter.class_names:
                    scan = renumbered(scan, labels, "the model has no such class")
                scorer.add(scan, result, self.dataset.name_of(paths[index]))
        return reduce(iadd, ranks.all_gather(scorer))

    def _paths(self, split: str) -> list[Path]:
        if not (paths := self.dataset.split(split)):
            place = self.dataset.settings.dataset_path or self.dataset.name
            raise InputError(f"{place} has no scans to {split} on: {self.dataset.missing(split)}")
        return paths

    def _where(self, ranks: Ranks) -> str:
        return (
            f"{ranks.count} {self.device.type} processes" if ranks.count > 1 else str(self.device)
        )
