"""The protocol through which training and inference use any model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import ClassVar, Self

import numpy as np
from pydantic import NonNegativeFloat
from torch import Tensor, nn

from o3d_picasso import registry
from o3d_picasso.data import AugmentationSettings, PreparationSettings, Prepared, prepare
from o3d_picasso.data.pose import Pose
from o3d_picasso.data.prepare import MEMORY
from o3d_picasso.data.summary import Summary
from o3d_picasso.errors import InputError
from o3d_picasso.io import Scan
from o3d_picasso.models.prediction import Prediction
from o3d_picasso.nn import Batch
from o3d_picasso.nn.settings import ClassAxis, NetworkSettings
from o3d_picasso.options import suggestion


@dataclass(frozen=True)
class Preparer:
    """Prepares scans for a model. Its fields are all that the result depends on: the cache's key.

    Attributes:
        settings: The model's `prepare` options.
        attributes: The columns of a file that the network takes.
        needs_faces: Whether clouds are meshed.
    """

    settings: PreparationSettings
    attributes: tuple[str, ...]
    needs_faces: bool

    def __call__(self, scan: Scan, pose: Pose | None = None, memory: float = MEMORY) -> Prepared:
        prepared = prepare(scan, self.settings, self.needs_faces, self.attributes, pose, memory)
        if self.needs_faces and len(scan.triangles) and not len(prepared.scan.triangles):
            raise InputError(
                f"{scan.name} has no faces left at model.prepare.voxel_size"
                f" {self.settings.voxel_size}: is the scan in the same units?"
            )
        return prepared


@dataclass(frozen=True)
class Model(NetworkSettings, ABC):
    """A kind of network, with its options and without its weights.

    The fields are a config's `model` section, which docs/configuration.md explains, and which a
    checkpoint stores. The methods say how to prepare for, build, train and run the network.
    """

    name: ClassVar[str]
    task: ClassVar[registry.Task] = "classes"

    prepare: PreparationSettings = field(default_factory=PreparationSettings)
    augment: AugmentationSettings = field(default_factory=AugmentationSettings)
    balance_classes: NonNegativeFloat = 0.0
    smoothing: NonNegativeFloat = 0.0
    tile_overlap: NonNegativeFloat = 1.0
    # The least width and the greatest height among the training scans.
    scan_size: tuple[NonNegativeFloat, NonNegativeFloat] | None = None

    @property
    @abstractmethod
    def uses_color(self) -> bool:
        """Whether a scan must have colours."""

    @abstractmethod
    def preparer(self) -> Preparer:
        """Says what is done to each scan once, before it is augmented or labelled.

        Returns:
            A `Preparer`, or an instance of a subclass that does more.
        """

    @abstractmethod
    def build(self, class_names: Sequence[str]) -> nn.Module:
        """Builds the network.

        Args:
            class_names: The name of each label.

        Returns:
            A network with fresh weights.
        """

    @abstractmethod
    def bytes_for(self, scan: Scan) -> float:
        """Estimates the memory that labelling takes, which decides the size of tiles.

        Args:
            scan: A prepared scan.

        Returns:
            A little more than the bytes that the network needs for it.
        """

    def losses(self, network: nn.Module, batch: Batch, progress: float) -> dict[str, Tensor]:
        """Computes the training loss. By default it calls the network's own `losses`.

        Args:
            network: The result of `build`.
            batch: Augmented training scans.
            progress: The share of training that is done, from 0 to 1.

        Returns:
            Scalar terms by name, whose sum is minimised.
        """
        return network.losses(batch, progress)  # type: ignore[operator]

    def predict(self, network: nn.Module, batch: Batch) -> Prediction:
        """Labels one scan. By default it takes the network's output as logits.

        Args:
            network: The result of `build`.
            batch: One prepared scan.

        Returns:
            Each vertex's logits, and any objects.
        """
        return Prediction(network(batch))

    def class_axes(self, network: nn.Module, classes: int) -> list[ClassAxis]:
        """Finds the weights that have an entry for each class. By default it asks the network.

        Args:
            network: The result of `build`.
            classes: The number of classes.

        Returns:
            Each such weight and its axis, so that fine-tuning can keep the entries of known classes.
        """
        return network.class_axes()  # type: ignore[operator]

    def adapted(self, class_names: Sequence[str], training: Sequence[Summary]) -> Self:
        """The same model, with the options that it leaves to the training scans filled in."""
        model = self
        if self.scan_size is None:
            sides = np.array([scan.extent for scan in training])
            width, height = (
                float(f"{size:.3g}") for size in (sides.max(1).min(), sides[:, 2].max())
            )
            model = replace(model, scan_size=(width, height))
        if self.balance_classes and self.class_weights is None:
            counts = np.sum([scan.label_counts for scan in training], 0)
            weights = (
                np.where(counts, counts.clip(min=1) / counts.max(), 1) ** -self.balance_classes
            )
            model = replace(model, class_weights=tuple(weights.round(3).tolist()))
        return model

    def for_rooms(self, are_rooms: Callable[[], bool]) -> Self:
        """The same model, with `prepare.upright` settled, by `are_rooms` if need be."""
        if self.prepare.upright is not None:
            return self
        upright = self.prepare.may_be_rooms and are_rooms()
        return replace(self, prepare=replace(self.prepare, upright=upright))

    def check_colors(self, name: str, coloured: bool) -> None:
        if self.uses_color and not coloured:
            raise InputError(f"{name} has no vertex colours, which this model takes as input")


@dataclass(frozen=True)
class InstanceModel(Model):
    """A model whose predictions have objects too.

    Attributes:
        background: The names of the classes that form no objects. By default, those that have
            none in the training scans.
    """

    task = "instances"

    background: tuple[str, ...] | None = None

    @property
    def smallest_instance(self) -> int:
        """The fewest prepared vertices in an instance that is reported."""
        return 1

    def adapted(self, class_names: Sequence[str], training: Sequence[Summary]) -> Self:
        if not (countable := {label for scan in training for label in scan.countable}):
            raise InputError(
                f"no training scan has an `instance` on a labelled vertex, which {self.name} needs"
            )
        background = self.background
        if background is None:
            background = tuple(
                name for label, name in enumerate(class_names) if label not in countable
            )
        for name in background:
            if name not in class_names:
                raise InputError(
                    f"model.background: there is no class {name}. {suggestion(name, class_names)}"
                )
        return replace(super().adapted(class_names, training), background=background)


def find_model(name: str) -> type[Model]:
    """The model of a registered name, or of `file.py:Name`, once that file has registered it."""
    source, _, name = str(name).rpartition(":")
    if source:
        registry.import_source(source)
    if name not in registry.MODELS:
        advice = (
            f"{source} must call o3d_picasso.register_network({name})"
            if source
            else f"{suggestion(name, list(registry.MODELS))} Name your own network as file.py:{name}"
        )
        raise InputError(f"unknown model.name {name}. {advice}")
    return registry.resolve(registry.MODELS[name])
