"""Makes a run's checkpoint the bundled starter weights: export_starter.py CHECKPOINT."""

import sys

from o3d_picasso.inference import checkpoint

if __name__ == "__main__":
    segmenter = checkpoint.load(sys.argv[1], "cpu")
    segmenter.trained_on = None  # generated rooms are nobody's test scans
    for parameter in segmenter.network.parameters():
        parameter.data = parameter.data.half()  # loading widens them again
    checkpoint.save(target := checkpoint.STARTERS[segmenter.model.name.lower()], segmenter)
    print(f"{target}: {target.stat().st_size / 1e6:.1f} MB")
