"""Checkpoints: Open3D-ML's layout, plus the model's settings and class names."""

from pathlib import Path
from typing import Any

import torch

from o3d_picasso import options
from o3d_picasso.errors import InputError
from o3d_picasso.inference.instances import InstanceSegmenter
from o3d_picasso.inference.segmenter import Segmenter
from o3d_picasso.inference.semantic import SemanticSegmenter
from o3d_picasso.io import replacing

FORMAT = 1
SEGMENTERS: dict[str, type[Segmenter]] = {
    kind.name: kind for kind in (SemanticSegmenter, InstanceSegmenter)
}


def save(path: Path, segmenter: Segmenter, **training_state: Any) -> None:
    checkpoint = {
        "format": FORMAT,
        "model": segmenter.name,
        "settings": options.plain(segmenter.settings),
        "class_names": list(segmenter.class_names),
        "model_state_dict": segmenter.network.state_dict(),
        **training_state,
    }
    with replacing(path) as file:
        torch.save(checkpoint, file)


def read(path: str | Path) -> dict[str, Any]:
    if not Path(path).is_file():
        raise InputError(f"there is no checkpoint file at {path}")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # the unpickler raises whatever a damaged file leads it into
        raise InputError(
            f"{path} is damaged, or is not a checkpoint ({type(error).__name__})"
        ) from None
    if not isinstance(checkpoint, dict) or not isinstance(checkpoint.get("format"), int):
        raise InputError(f"{path} is not an o3d-picasso checkpoint")
    if checkpoint["format"] > FORMAT or checkpoint["model"] not in SEGMENTERS:
        raise InputError(f"{path} was written by a newer o3d-picasso: upgrade to open it")
    return checkpoint


def load(path: str | Path, device: torch.device | str | None = None) -> Segmenter:
    """The trained model in a checkpoint, on `device`: by default a GPU, where there is one."""
    checkpoint = read(path)
    kind = SEGMENTERS[checkpoint["model"]]
    settings = options.parse(kind.Settings, checkpoint["settings"], f"{path}: model")
    segmenter = kind(settings, checkpoint["class_names"])
    segmenter.network.load_state_dict(checkpoint["model_state_dict"])
    segmenter.network.to(device or ("cuda" if torch.cuda.is_available() else "cpu")).eval()
    return segmenter
