"""ScanNet and S3DIS, on generated rooms in their layouts."""

import json
import os
import pickle
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest

pytest.importorskip("open3d")

import layouts
import open3d.ml.torch as ml3d
from runs import config_path, pipeline_for, run_for
from scipy.spatial import KDTree

import o3d_picasso
from o3d_picasso import InputError, S3DISMesh, ScannetMesh, metrics, read_scan, write_scan
from o3d_picasso.cli import main
from o3d_picasso.data.datasets.s3dis import CLASS_NAMES
from o3d_picasso.inference import Result, Segmenter
from o3d_picasso.open3d_ml.conversions import to_scan

BENCHMARK = [*range(1, 13), 14, 16, 24, 28, 33, 34, 36, 39]
SHORT = ["--pipeline.max_epoch=1", "--pipeline.repeats=1", "--model.augment.max_vertices=1500"]


@pytest.fixture
def scannet(tmp_path):
    return layouts.write_scannet(tmp_path / "scannet")


@pytest.fixture
def s3dis(tmp_path):
    return layouts.write_s3dis(tmp_path / "Area_5 and the rest")


def first(dataset, split="train"):
    return dataset.get_split(split).get_data(0)


def same_partition(a, b):
    return len(set(zip(a, b, strict=True))) == len(set(a)) == len(set(b))


def test_raw_scannet_has_faces_twenty_classes_instances_superpoints_and_alignment(scannet):
    dataset, scan = ScannetMesh(scannet), layouts.room(0)
    assert isinstance(dataset, ml3d.datasets.Scannet) and dataset.num_classes == 20
    assert [len(dataset.get_split(name)) for name in ("train", "validation", "test", "all")] == [
        2,
        1,
        1,
        4,
    ]
    data, ids = first(dataset), layouts.nyu40_of(scan)
    np.testing.assert_array_equal(data["faces"], scan.faces)
    np.testing.assert_allclose(
        data["point"], (np.c_[scan.points, 1 + 0 * ids] @ layouts.ALIGNMENT.T)[:, :3], atol=1e-5
    )
    np.testing.assert_allclose(data["feat"], layouts.bytes_of(scan), atol=1e-3)
    assert data["label"].tolist() == [BENCHMARK.index(i) if i in BENCHMARK else -1 for i in ids]
    np.testing.assert_array_equal(data["instance"], np.where(ids > 2, layouts.objects_of(scan), -1))
    assert same_partition(data["superpoint"], layouts.segments_of(scan))
    np.testing.assert_array_equal(first(ScannetMesh(scannet, align="false"))["point"], scan.points)
    unlabelled = first(ScannetMesh(scannet / "scans"), "test")
    assert set(unlabelled["label"]) == {-1} and unlabelled["superpoint"] is None


def test_scannets_labels_come_from_whichever_files_were_downloaded(scannet):
    whole = first(ScannetMesh(scannet))
    next(scannet.glob("scans/scene0000_00/*.labels.ply")).unlink()
    np.testing.assert_array_equal(first(ScannetMesh(scannet))["label"], whole["label"])
    for path in scannet.glob("scans/scene0011_00/*.json"):
        path.unlink()
    assert first(ScannetMesh(scannet), "val")["label"].max() > 1


def test_scannet_v1_is_refused_but_not_the_stray_labels_of_v2(scannet):
    path, scan = next(scannet.glob("scans/scene0000_00/*.labels.ply")), layouts.room(0)
    layouts.write_mesh(path, scan, np.where(scan.labels == 0, 149, 50))
    assert set(first(ScannetMesh(scannet))["label"]) == {-1}
    layouts.write_mesh(path, scan, np.where(scan.labels == 0, 3, 88))
    with pytest.raises(InputError, match=r"scene0000_00 .* ScanNet v1"):
        run_for(scannet, "picassonet_scannet").train()


@pytest.mark.parametrize("ending", [".segs.json", ".aggregation.json", ".labels.ply", "00.txt"])
def test_a_damaged_file_of_scannet_is_named(scannet, ending):
    path = next(scannet.glob(f"scans/scene0000_00/*{ending}"))
    path.write_bytes(path.read_bytes()[:60])
    with pytest.raises(InputError, match=path.name):
        first(ScannetMesh(scannet))


def test_open3d_mls_scannet_folder_keeps_all_twenty_classes(scannet, tmp_path):
    raw, stock = first(ScannetMesh(scannet)), layouts.write_stock_scannet(tmp_path / "stock")
    ours, theirs = first(ScannetMesh(stock)), ml3d.datasets.Scannet(str(stock))
    for key in "label", "instance":
        np.testing.assert_array_equal(ours[key], raw[key])
    theirs.train_scenes.sort()
    assert ((to_scan(first(theirs)).instances < 0) == ~layouts.annotated(layouts.room(0))).all()


def test_raw_s3dis_has_instances_and_stairs_are_clutter(s3dis):
    dataset, scan = S3DISMesh(s3dis), layouts.room(1)
    assert isinstance(dataset, ml3d.datasets.S3DIS)
    names = {
        split: [dataset.reader.name_of(path) for path in dataset.get_split_list(split)]
        for split in ("train", "val", "test")
    }
    assert names == {
        "train": ["Area_1_office_1", "Area_2_office_2"],
        "val": [],
        "test": ["Area_5_office_5"],
    }
    data = first(dataset)
    distances, order = KDTree(scan.points).query(data["point"])
    assert distances.max() < 1e-3 and len(order) == len(scan.points)
    written = layouts.S3DIS[scan.labels[order]]
    assert "stairs" in written
    assert [dataset.class_names[i] for i in data["label"]] == [
        name.replace("stairs", "clutter") for name in written
    ]
    assert same_partition(data["instance"], layouts.objects_of(scan)[order])
    np.testing.assert_allclose(data["feat"], layouts.bytes_of(scan)[order], atol=1e-3)


@pytest.mark.parametrize("stray", [b"\x10", b"\x00", b"\x1a", b"\xb0", b"?", "\ufffd".encode()])
@pytest.mark.parametrize(
    ("line", "row"),
    [
        (b"22.350 6.692 3.048 185?187 182", [22.35, 6.692, 3.048, 185, 187, 182]),
        (b"1.000000 2.000000 3.000000 103.0?0000 4.000000 5.000000", [1, 2, 3, 103, 4, 5]),
    ],
)
def test_both_corrupt_lines_of_s3dis(tmp_path, line, row, stray):
    folder = tmp_path / "Stanford3dDataset_v1.2/Area_5/hallway_6/Annotations"
    folder.mkdir(parents=True)
    (folder / "ceiling_1.txt").write_bytes(
        b"0 0 0 1 1 1\r\n" + line.replace(b"?", stray) + b"\r\n0 0 1 2 2 2 \r\n\r\n"
    )
    data = first(S3DISMesh(tmp_path), "test")
    np.testing.assert_allclose(
        np.c_[data["point"], data["feat"]], [[0, 0, 0, 1, 1, 1], row, [0, 0, 1, 2, 2, 2]], rtol=1e-6
    )


def test_other_damage_to_s3dis_is_named(s3dis):
    path = next(s3dis.glob("Area_1/*/Annotations/floor*"))
    path.write_text("0 0 0 1 1 1\n0 0 0")
    with pytest.raises(InputError, match=f"{path.name}.*line 2 has 3 values"):
        first(S3DISMesh(s3dis))


def test_open3d_mls_s3dis_folder_reads_as_it_does_there_and_runs_no_code(tmp_path):
    root = layouts.write_stock_s3dis(tmp_path, CLASS_NAMES)
    ours, theirs = (
        first(kind(str(root), test_area_idx=3), "test") for kind in (S3DISMesh, ml3d.datasets.S3DIS)
    )
    for key in "point", "feat", "label":
        np.testing.assert_allclose(ours[key], theirs[key], atol=1e-3)
    (root / "original_pkl/Area_1_office_1.pkl").write_bytes(pickle.dumps([os.getcwd]))
    with pytest.raises(InputError, match=r"office_1\.pkl.*getcwd"):
        first(S3DISMesh(root))


def test_a_users_meshes_take_their_labels_from_the_points(s3dis, tmp_path):
    for area, name, scan in layouts.s3dis_rooms([1, 2, 5]):
        bare = o3d_picasso.Scan(np.r_[scan.points, [[50, 0, 0]]], scan.faces)
        write_scan(
            tmp_path
            / "meshes"
            / (f"{area}/{name}.ply" if area == "Area_2" else f"{area}_{name}.ply"),
            bare,
        )
    dataset, scan = S3DISMesh(s3dis, mesh_path=str(tmp_path / "meshes")), layouts.room(1)
    data = first(dataset)
    np.testing.assert_array_equal(data["faces"], scan.faces)
    assert data["label"][-1] == -1 and same_partition(
        data["instance"][:-1], layouts.objects_of(scan)
    )
    write_scan(tmp_path / "meshes/Area_1_office_1.ply", replace(scan, points=scan.points + 9))
    with pytest.raises(InputError, match="does not lie on the points"):
        first(dataset)
    shutil.rmtree(tmp_path / "meshes/Area_2")
    with pytest.raises(InputError, match=r"Area_2_office_2\.ply"):
        S3DISMesh(s3dis, mesh_path=str(tmp_path / "meshes"))


@pytest.mark.parametrize(
    ("kind", "expected"), [(ScannetMesh, "scans/scene0000_00"), (S3DISMesh, "Annotations")]
)
def test_a_wrong_folder_says_what_was_expected_and_is_left_alone(tmp_path, kind, expected):
    for path in tmp_path, tmp_path / "nowhere", None:
        with pytest.raises(InputError, match=expected):
            kind(path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("model", ["picassonet", "sstnet"])
@pytest.mark.parametrize("data", ["scannet", "s3dis"])
def test_the_papers_recipes_train_and_test(request, model, data):
    root = request.getfixturevalue(data)
    before = sorted(root.rglob("*"))
    votes = ["--pipeline.votes=2"] * (model == "picassonet")
    pipeline = run_for(root, f"{model}_{data}", *SHORT, *votes)
    pipeline.train()
    scores = pipeline.test()
    assert sorted(root.rglob("*")) == before
    assert sum(weight.numel() for weight in pipeline.model.segmenter.network.parameters()) > 1.7e6
    if data == "s3dis":
        assert (
            pipeline.scorer.confusion.counts.sum() == len(layouts.room(5).points)
            and scores["oa"] >= 0
        )
        assert pipeline.load().name == "last.pth"
    else:
        with zipfile.ZipFile(pipeline.logs / "predictions/submission_semantic.zip") as archive:
            ids = list(map(int, archive.read("scene0707_00.txt").split()))
        assert len(ids) == len(layouts.room(3).points) and set(ids) <= set(BENCHMARK)
        assert (pipeline.logs / "predictions/submission_instance.zip").exists() == (
            model == "sstnet"
        )


@pytest.mark.parametrize("config", ["picassonet_solids", "sstnet_solids"])
def test_open3d_mls_own_classes_are_accepted(tmp_path, config):
    root = layouts.write_stock_scannet(tmp_path / "a")
    assert run_for(root, config, "--dataset.name=Scannet").dataset.class_names[0] == "wall"
    stock = ml3d.datasets.Scannet(str(tmp_path / "a"), test_split="val")
    pipeline = pipeline_for(config, stock, tmp_path, *SHORT).run
    pipeline.train()
    assert pipeline.test()["per_class"]["wall"]["iou"] is not None
    assert pipeline.model.ckpt_path is None and pipeline.load().name == "last.pth"

    stock = ml3d.datasets.S3DIS(
        str(layouts.write_stock_s3dis(tmp_path / "b", CLASS_NAMES)),
        test_result_folder=str(tmp_path / "results"),
    )
    pipeline = pipeline_for(config, stock, tmp_path, *SHORT).run
    assert [path.stem for path in pipeline.dataset.split("test")] == ["Area_3_office_3"]
    if config == "sstnet_solids":
        with pytest.raises(InputError, match="no training scan has an `instance`"):
            pipeline.train()
    else:
        pipeline.train()
        assert pipeline.load().name == "last.pth" and pipeline.test()["oa"] > 0
        assert (tmp_path / "results/Area_3_office_3.ply").exists()


def test_a_submission_scores_what_the_pipeline_reports(scannet, monkeypatch):
    """Predictions that are partly right, read back and scored by the benchmark's rules."""
    options = [
        "--dataset.name=ScannetMesh",
        "--dataset.test_split=val",
        "--model.background=wall,floor",
    ]
    pipeline = run_for(scannet, "sstnet_solids", *options, *SHORT)
    pipeline.train()

    def predict(self, scan, votes, min_confidence):
        assert min_confidence == 0
        rng = np.random.default_rng(0)
        ids = np.where(scan.labels >= 2, scan.instances, -1)
        ids[rng.random(len(ids)) < ids % 5 / 7] = -1
        ids = o3d_picasso.io.scan.numbered(ids)
        kinds = np.array([scan.labels[ids == i][0] for i in range(ids.max() + 1)])
        labels = np.where(ids < 0, rng.integers(3, size=len(ids)), kinds[ids]).astype("i4")
        found = ids, kinds, rng.random(len(kinds), "f4"), scan.boxes(ids)
        return Result(self.class_names, labels, None, None, *found, scan)

    monkeypatch.setattr(Segmenter, "predict", predict)
    scores, scan = pipeline.test(), layouts.room(2)
    truth = layouts.nyu40_of(scan)
    with zipfile.ZipFile(pipeline.logs / "predictions/submission_semantic.zip") as archive:
        ids = np.array(archive.read("scene0011_00.txt").decode().splitlines(), int)
    counted = np.isin(truth, BENCHMARK)
    ious = [
        ((ids == i) & (truth == i)).sum() / (((ids == i) | (truth == i)) & counted).sum()
        for i in set(truth[counted])
    ]
    assert scores["miou"] == pytest.approx(np.mean(ious), abs=1e-12)
    with zipfile.ZipFile(pipeline.logs / "predictions/submission_instance.zip") as archive:
        rows = [line.split(" ") for line in archive.read("scene0011_00.txt").decode().splitlines()]
        masks = [np.array(archive.read(path).split(), int) != 0 for path, _, _ in rows]
    labels, confidences = [int(row[1]) for row in rows], [float(row[2]) for row in rows]
    gt = (1000 * truth + layouts.objects_of(scan) + 1) * (truth > 0)
    official = metrics.scannet_instance_ap([(gt, np.array(masks), labels, confidences)]).mean
    assert [scores[key] for key in ("ap", "ap50", "ap25")] == pytest.approx(official, abs=1e-12)
    assert 0 < scores["ap"] < 1


def test_six_folds_are_pooled_by_one_command(tmp_path, capsys):
    root, logs = layouts.write_s3dis(tmp_path / "s3dis", range(1, 6)), tmp_path / "logs"
    command = [
        "crossval",
        "-c",
        config_path("picassonet_solids"),
        "--dataset.name=S3DISMesh",
        *SHORT,
    ]
    command += [
        "--dataset_path",
        str(root),
        "--main_log_dir",
        str(logs),
        "--pipeline.num_workers=0",
    ]
    assert main(command) == 1 and "lacks Area_6" in capsys.readouterr().err
    layouts.write_s3dis(root, [6])
    assert main(command) == 0
    dataset = S3DISMesh(root).reader
    hits = [
        read_scan(next(logs.glob(f"{name[:6]}/*/predictions/{name}.ply"))).labels
        == dataset.read(path).labels
        for name, path in dataset.rooms.items()
    ]
    pooled = json.loads((logs / "PicassoNet_S3DISMesh_torch/metrics.json").read_text())
    assert len(hits) == 6 and pooled["oa"] == pytest.approx(np.concatenate(hits).mean())


def test_scannet200_has_its_classes_its_groups_and_its_submission(scannet):
    dataset, scan = ScannetMesh(scannet, benchmark="scannet200"), layouts.room(0)
    names, groups = dataset.class_names, dataset.reader.class_groups
    assert names[:3] == ("wall", "chair", "floor") and names[-1] == "mattress"
    assert [len(groups[key]) for key in ("head", "common", "tail")] == [66, 68, 66]
    assert sorted(name for group in groups.values() for name in group) == sorted(set(names))
    data, raw = first(dataset), np.where(layouts.annotated(scan), layouts.RAW[scan.labels], "none")
    assert (np.array([*names, "none"])[data["label"]] == raw).all()
    assert ((data["instance"] < 0) == np.isin(raw, ["wall", "floor", "none"])).all()

    path = next(scannet.glob("scans/scene0011_00/*.aggregation.json"))
    path.write_text(path.read_text().replace('"ceiling"', '"plunger"'))
    options = ["--dataset.name=ScannetMesh", "--dataset.benchmark=scannet200", *SHORT]
    run = run_for(scannet, "sstnet_solids", *options, "--dataset.test_split=val")
    run.train()
    scores = run.test()
    ious = [scores["per_class"][name]["iou"] for name in groups["head"]]
    assert scores["head_miou"] == pytest.approx(
        np.mean([each for each in ious if each is not None])
    )
    assert scores["tail_miou"] == scores["per_class"]["plunger"]["iou"] is not None
    assert scores["common_miou"] is None and "head_ap" in scores
    ids = np.array(list(run.dataset.classes))
    assert ids[[names.index(name) for name in ("chair", "floor", "plunger")]].tolist() == [
        2,
        3,
        300,
    ]
    with zipfile.ZipFile(run.logs / "predictions/submission_semantic.zip") as archive:
        submitted = np.array(archive.read("scene0011_00.txt").split(), int)
    assert (submitted == ids[read_scan(run.logs / "predictions/scene0011_00.ply").labels]).all()

    next(scannet.glob("scans/scene0000_00/*.aggregation.json")).unlink()
    with pytest.raises(InputError, match="ScanNet200's labels come from"):
        first(dataset)
