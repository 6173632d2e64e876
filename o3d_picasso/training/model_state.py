"""A config's `model` section, from its options to its weights."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from o3d_picasso import options
from o3d_picasso.errors import InputError
from o3d_picasso.inference import Segmenter, checkpoint
from o3d_picasso.models import Model, find_model

FROM_THE_DATA = ("background", "class_weights", "scan_size")


class ModelState:
    """It has no network at first, because the classes come from the data set or a checkpoint."""

    def __init__(
        self, name: str, ckpt_path: Any = None, start_from: Any = None, **given: Any
    ) -> None:
        ckpt_path, start_from = (
            None if path in (None, "", "null") else str(path) for path in (ckpt_path, start_from)
        )
        self.kind, self.given = find_model(name), given
        self.ckpt_path, self.start_from = ckpt_path, ckpt_path or start_from
        inherited = self._stored_options(self.start_from) if self.start_from else {}
        self.options = options.merged(inherited, given)
        self.model()  # so that a mistake shows at once
        self._segmenter: Segmenter | None = None

    def continue_from(self, path: Path) -> None:
        """Inherits from the run's own checkpoint, because a release may change the starter."""
        self.options = options.merged(self._stored_options(path), self.given)

    def model(self, attributes: Sequence[str] = ()) -> Model:
        """The model to train. It takes these `attributes`, unless its options name others."""
        return options.parse(self.kind, {"attributes": attributes, **self.options}, "model")

    @property
    def has_weights(self) -> bool:
        return self._segmenter is not None

    @property
    def segmenter(self) -> Segmenter:
        if self._segmenter is None:
            raise InputError("the model has no weights yet: train it, or load a checkpoint")
        return self._segmenter

    @segmenter.setter
    def segmenter(self, segmenter: Segmenter) -> None:
        self._segmenter = segmenter

    def load(self, path: str | Path, device: torch.device | str | None = None) -> None:
        """Takes the weights, options and classes of a checkpoint."""
        self._stored_options(path)
        self.segmenter = checkpoint.load(path, device)

    def overruled(self) -> list[str]:
        """How the options that were given differ from those of the loaded checkpoint."""
        stored = options.plain(self.segmenter.model)
        asked = options.parse(self.kind, options.merged(stored, self.given), "model")
        return options.differences(stored, options.plain(asked), "model.")

    def _stored_options(self, path: str | Path) -> dict[str, Any]:
        """A checkpoint's options, less those that came from its training data."""
        stored = checkpoint.read(path)
        if stored["model"] != self.kind.name:
            raise InputError(f"{path} holds {stored['model']}, not {self.kind.name}")
        kept = {key: value for key, value in stored["settings"].items() if key not in FROM_THE_DATA}
        return options.merged({"attributes": [], **kept}, {"prepare": {"upright": None}})
