"""Checkpoints: Open3D-ML's layout, plus the model's settings and class names."""

import io
import os
from pathlib import Path
from typing import Any

import torch

from o3d_picasso import options, registry
from o3d_picasso.errors import InputError
from o3d_picasso.inference.device import choose_device
from o3d_picasso.inference.segmenter import Segmenter
from o3d_picasso.io import replacing
from o3d_picasso.models import find_model

FORMAT = 1
STARTERS = {path.stem: path for path in sorted(Path(__file__).parent.glob("starters/*.pth"))}


def save(path: Path, segmenter: Segmenter, **training_state: Any) -> None:
    """Replaces `path` only once the new checkpoint is whole, and on the disk."""
    checkpoint = {
        "format": FORMAT,
        "model": segmenter.model.name,
        "settings": options.plain(segmenter.model),
        "class_names": list(segmenter.class_names),
        "model_state_dict": segmenter.network.state_dict(),
        "trained_on": segmenter.trained_on,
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
    if checkpoint["format"] > FORMAT:
        raise InputError(f"{path} was written by a newer o3d-picasso: upgrade to open it")
    return checkpoint


def load(path: str | Path, device: torch.device | str | None = None) -> Segmenter:
    """Loads a trained model.

    Args:
        path: A checkpoint file, or "picassonet" or "sstnet" for the starter weights.
        device: Where the network runs. By default a GPU, if there is one.

    Returns:
        The model, ready to `predict`.

    Raises:
        InputError: The file is missing or damaged, or holds a network that is not registered.
    """
    checkpoint = read(path)
    if (name := checkpoint.get("model")) not in registry.MODELS:
        raise InputError(
            f"{path} holds {name}, which is not registered. If that is your own network, import"
            " its file first, or give it as --network FILE. If not, upgrade o3d-picasso"
        )
    model = options.parse(find_model(name), checkpoint["settings"], f"{path}: model")
    model = model.for_rooms(lambda: _are_room_sized(model.scan_size))
    with torch.random.fork_rng([]):  # building draws weights, which must not move the caller's seed
        segmenter = Segmenter(model, checkpoint["class_names"])
    segmenter.trained_on = checkpoint.get("trained_on")
    try:
        segmenter.network.load_state_dict(checkpoint["model_state_dict"])
    except RuntimeError as error:
        raise InputError(f"the weights in {path} do not fit its own settings: {error}") from None
    segmenter.network.to(device or choose_device(None)).eval()
    return segmenter


def _are_room_sized(scan_size: tuple[float, float] | None) -> bool:
    """An early checkpoint says nothing else of what kind of scan it was trained on."""
    narrowest, tallest = scan_size or (0, 0)
    return 1.8 <= tallest <= 8 and narrowest <= 20
