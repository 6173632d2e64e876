"""Starts a network from another's weights, whatever the classes of each."""

import torch
from torch import Tensor

from o3d_picasso import options
from o3d_picasso.console import say
from o3d_picasso.data.labels import matching_labels
from o3d_picasso.errors import InputError
from o3d_picasso.inference import Segmenter
from o3d_picasso.nn.settings import ClassAxis


def transfer(source: Segmenter, target: Segmenter, name: str) -> None:
    """Classes of the same name keep their weights. Those of other classes stay as they started."""
    weights, names = source.network.state_dict(), target.class_names
    keys = {id(weight): key for key, weight in target.network.state_dict(keep_vars=True).items()}
    axes = [
        (keys[id(each.weight)], each)
        for each in target.model.class_axes(target.network, len(names))
    ]
    matches = matching_labels(names, source.class_names)
    try:
        for key, axis in axes:
            weights[key] = _reordered(
                weights[key], axis, matches, len(source.class_names), len(names)
            )
        target.network.load_state_dict(weights)
    except (RuntimeError, KeyError, IndexError):
        before, after = (options.plain(each.model) for each in (source, target))
        raise InputError(
            f"{name} does not fit the model: {'; '.join(options.differences(before, after, 'model.'))}."
            " Options that a config leaves out come from the checkpoint, as in picassonet_finetune"
            " and sstnet_finetune"
        ) from None
    kept = ", ".join(names[label] for label in matches) or "none"
    fresh = ", ".join(each for label, each in enumerate(names) if label not in matches) or "none"
    say(f"Starting from {name}. Classes that keep their weights: {kept}. New classes: {fresh}.")


def _reordered(
    old: Tensor, new: ClassAxis, matches: dict[int, int], old_count: int, new_count: int
) -> Tensor:
    """`old`, with the new classes' entries in place of the old classes'."""
    slices, fresh = list(old.unbind(new.axis)), new.weight.detach().unbind(new.axis)
    for start in new.starts:  # ascending, so each run begins where it does in the new weight
        run = slices[start : start + old_count]
        slices[start : start + old_count] = [
            run[matches[label]] if label in matches else fresh[start + label]
            for label in range(new_count)
        ]
    return torch.stack(slices, new.axis)
