"""Checkpoints: Open3D-ML's layout, plus the model's settings and class names."""

import io
import logging
import os
from pathlib import Path
from typing import Any

import torch

from o3d_picasso import options
from o3d_picasso.errors import InputError
from o3d_picasso.inference.instances import InstanceSegmenter
from o3d_picasso.inference.segmenter import Segmenter
from o3d_picasso.inference.semantic import SemanticSegmenter
from o3d_picasso.io import replacing

log = logging.getLogger(__name__)

FORMAT = 1
STARTERS = {
    name: Path(__file__).with_name("starters") / f"{name}.pth" for name in ("picassonet", "sstnet")
}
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
    content = io.BytesIO()  # torch.save would hide a full disk behind an error of its own
    torch.save(checkpoint, content)
    with replacing(path) as file:
        file.write(content.getbuffer())
        file.flush()
        os.fsync(file.fileno())


def starter(path: str | Path) -> Path | None:
    return None if Path(path).is_file() else STARTERS.get(str(path).lower())


def read(path: str | Path) -> dict[str, Any]:
    """`path` may also name the starter weights."""
    path = starter(path) or path
    if not Path(path).is_file():
        raise InputError(
            f"there is no checkpoint file at {path}. The starter weights are {' and '.join(STARTERS)}"
        )
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # the unpickler raises whatever a damaged file leads it into
        raise InputError(
            f"{path} is damaged, or is not a checkpoint ({type(error).__name__})"
        ) from None
    if not isinstance(checkpoint, dict) or not isinstance(checkpoint.get("format"), int):
        raise InputError(f"{path} is not an o3d-picasso checkpoint")
    if checkpoint["format"] > FORMAT or checkpoint.get("model") not in SEGMENTERS:
        raise InputError(f"{path} was written by a newer o3d-picasso: upgrade to open it")
    return checkpoint


def load(path: str | Path, device: torch.device | str | None = None) -> Segmenter:
    """The model in a checkpoint or a starter, on `device`: by default a GPU, where there is one."""
    checkpoint = read(path)
    if starter(path):
        log.info(
            f"Using {checkpoint['model']}'s starter weights, which have seen only generated rooms."
            " Fine-tune them for better labels."
        )
    kind = SEGMENTERS[checkpoint["model"]]
    settings = options.parse(kind.Settings, checkpoint["settings"], f"{path}: model")
    segmenter = kind(settings, checkpoint["class_names"])
    try:
        segmenter.network.load_state_dict(checkpoint["model_state_dict"])
    except RuntimeError as error:
        raise InputError(f"the weights in {path} do not fit its own settings: {error}") from None
    segmenter.network.to(device or ("cuda" if torch.cuda.is_available() else "cpu")).eval()
    return segmenter
