import os

import numpy as np
import pytest
from runs import rewrite, run_for
from solids import write_solids

from o3d_picasso import InputError
from o3d_picasso.data import AugmentationSettings, cache
from o3d_picasso.data.datasets.scan_folder import ScanFolder
from o3d_picasso.data.loader import Samples


@pytest.fixture
def reads(monkeypatch):
    seen, read = [], ScanFolder.read
    monkeypatch.setattr(
        ScanFolder, "read", lambda self, path: seen.append(path.stem) or read(self, path)
    )
    return seen


def prepared(scans, *overrides, config="sstnet_solids"):
    pipeline = run_for(scans, config, f"--dataset.cache_dir={scans.parent}/cache", *overrides)
    return pipeline._prepared(pipeline.model.model(), pipeline.dataset.split("train"), "training")


def test_a_scan_is_prepared_once_until_its_file_changes(scans, reads):
    before = prepared(scans)
    assert (
        prepared(scans, "--model.augment.flip=false", "--model.blocks=2").entries == before.entries
    )
    assert len(reads) == 4
    path = scans / "train/solids_001.ply"
    state = path.stat()
    rewrite(
        scans,
        "train/solids_001.ply",
        lambda scan: scan.take(
            np.arange(len(scan.points))[::-1], np.arange(len(scan.points))[::-1]
        ),
    )
    os.utime(path, ns=(state.st_atime_ns, state.st_mtime_ns))
    assert path.stat().st_size == state.st_size and prepared(scans).digest != before.digest
    assert reads[4:] == ["solids_001"] and len(list(scans.parent.glob("cache/*/*"))) == 4


def test_every_option_that_matters_has_its_own_entries(scans):
    changes = [
        "prepare.voxel_size=0.1",
        "prepare.scale=2",
        "prepare.frame=centred",
        "superpoints.k=1",
    ]
    options = [f"--model.{change}" for change in changes] + ["--dataset.units=ft", "--dataset.up=y"]
    splits = [
        prepared(scans),
        prepared(scans, config="picassonet_solids"),
        *(prepared(scans, o) for o in options),
    ]
    assert len({split.entries[0] for split in splits}) == len(splits)


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-50], lambda b: b[:5000] + b"\1\2\3" + b[5003:]]
)
def test_a_damaged_entry_is_rebuilt(scans, reads, damage):
    entry = prepared(scans).entries[2]
    sound = cache.load(entry)
    entry.write_bytes(damage(entry.read_bytes()))
    with pytest.raises(InputError, match="damaged"):
        cache.load(entry)
    prepared(scans)
    assert reads[4:] == ["solids_002"]
    np.testing.assert_array_equal(cache.load(entry).scan.points, sound.scan.points)


def test_the_cache_stays_out_of_the_data(scans):
    with pytest.raises(InputError, match="cache_dir must lie outside"):
        prepared(scans, f"--dataset.cache_dir={scans}/train/cache")


def test_workers_prepare_the_same_and_report_a_bad_file_plainly(scans, monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1})
    write_solids(scans, train=9)
    alone = prepared(scans, f"--dataset.cache_dir={scans.parent}/other")
    shared = prepared(scans, "--pipeline.num_workers=2")
    assert shared.summaries == alone.summaries
    assert (
        cache.load(shared.entries[8]).scan.superpoints
        == cache.load(alone.entries[8]).scan.superpoints
    ).all()
    (scans / "train/solids_005.ply").write_text("ply")
    with pytest.raises(InputError, match=r"^\S+solids_005\.ply is truncated"):
        prepared(scans, "--pipeline.num_workers=2", "--model.prepare.scale=2")


def test_batches_depend_on_the_epoch_but_not_on_the_workers(scans):
    samples = Samples(
        prepared(scans).entries, [1] * 4, AugmentationSettings(paste=2, drop=0.2), seed=1
    )
    plan = samples.plan(0, 2) + samples.plan(1, 2)
    alone, shared = (
        [b.points.tolist() for b in samples.batches(plan, workers)] for workers in (0, 2)
    )
    assert alone == shared and len(alone) == 4
    assert samples.batch([(0, 1)]).points.tolist() != samples.batch([(1, 1)]).points.tolist()


def test_batches_are_capped_by_vertex_count():
    sizes = [10, 900, 40, 50, 60, 5000, 30, 20, 70]
    for epoch in range(20):
        plan = Samples([None] * 9, sizes, AugmentationSettings(max_vertices=150), seed=0).plan(
            epoch, 4, 120
        )
        assert sorted(index for batch in plan for _, index in batch) == list(range(9))
        assert all(
            len(batch) == 1 or (len(batch) <= 4 and sum(sizes[i] for _, i in batch) <= 120)
            for batch in plan
        )
    assert (
        len(
            Samples([None] * 9, sizes, AugmentationSettings(max_vertices=15), seed=0).plan(
                0, 4, 120
            )
        )
        == 3
    )
