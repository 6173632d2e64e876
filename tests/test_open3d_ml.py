"""Our models on Open3D-ML's data sets, its models on ours, and Open3D's own objects."""

from dataclasses import replace

import numpy as np
import pytest

o3d = pytest.importorskip("open3d")

import open3d.ml.torch as ml3d
from runs import MODELS, config_path, pipeline_for, rewrite
from solids import CLASS_NAMES, solids

import o3d_picasso
from o3d_picasso import InputError, ScanFolder, read_scan
from o3d_picasso.cli import main
from o3d_picasso.open3d_ml.bases import BaseDataset, BaseDatasetSplit

SCANS = [solids(np.random.default_rng(seed)) for seed in range(10, 14)]
SPLITS = ["train", "train", "val", "test"]
ONCE = "--pipeline.max_epoch=1"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Open3D-ML writes to ./logs, ./test and ./train_log


def test_custom3d_from_the_command_line(tmp_path, capsys):
    for number, (split, scan) in enumerate(zip(SPLITS, SCANS, strict=True)):
        (tmp_path / split).mkdir(exist_ok=True)
        labels = [scan.labels] * (split != "test")
        np.save(
            f"{split}/{number}.npy", np.column_stack([scan.points, *labels, scan.colors[:, :2]])
        )
    flags = ["-c", config_path(MODELS[0]), "--dataset.name=Custom3D", "--dataset_path=.", ONCE]
    flags += [f"--dataset.{split}_dir={split}" for split in ("train", "val", "test")]
    assert (
        main(["train", *flags]) == main(["test", *flags, "--dataset.test_result_folder=out"]) == 0
    )
    assert "nothing to score" in capsys.readouterr().out
    run = tmp_path / "logs/demo/PicassoNet_Custom3D_torch"
    segmenter = o3d_picasso.load(run / "checkpoint/best.pth")
    assert segmenter.model.attributes == ("feat_0", "feat_1") and len(segmenter.class_names) == 9
    np.testing.assert_array_equal(read_scan("out/3.ply").points, SCANS[3].points)


def test_semantic_kitti_keeps_its_classes_its_remission_and_its_submission(tmp_path):
    raw = np.array([40, 10, 0, 80, 30], "u4")  # road, car, unlabeled, pole and person
    for sequence, scan in zip(["00", "01", "08", "11"], SCANS, strict=True):
        folder = tmp_path / "dataset/sequences" / sequence
        for name in "velodyne", "labels":
            (folder / name).mkdir(parents=True)
        np.c_[scan.points, scan.colors[:, 0]].astype("f4").tofile(folder / "velodyne/000000.bin")
        if sequence != "11":
            raw[scan.labels].tofile(folder / "labels/000000.label")
    dataset = ml3d.datasets.SemanticKITTI(
        str(tmp_path), training_split=["00", "01"], test_split=["11"]
    )
    pipeline = pipeline_for(MODELS[0], dataset, "logs", ONCE)
    reader = pipeline.run.dataset
    read = reader.checked(reader.split("train")[0])
    expected = np.array(["road", "car", "none", "pole", "person"])[SCANS[0].labels]
    assert (np.array([*reader.class_names, "none"])[read.labels] == expected).all()
    pipeline.run_train()
    assert pipeline.run_test()["oa"] is None and len(reader.class_names) == 19
    assert pipeline.model.segmenter.model.attributes == ("feat_0",)
    labels = pipeline.run_inference(dataset.get_split("test").get_data(0))["predict_labels"]
    submitted = np.fromfile("test/sequences/11/predictions/000000.label", "u4")
    np.testing.assert_array_equal(dataset.remap_lut_val[submitted], labels + 1)


def test_toronto3d_has_colours_and_is_tested_on_the_last_checkpoint(tmp_path):
    for number, scan in enumerate(SCANS, 1):
        cloud = o3d.t.geometry.PointCloud(scan.points + np.array([627285.0, 4841948, 0]))
        cloud.point.colors = (255 * scan.colors).astype("u1")
        cloud.point.scalar_Label = scan.labels[:, None].astype("f4")
        o3d.t.io.write_point_cloud(f"L00{number}.ply", cloud)
    dataset = ml3d.datasets.Toronto3D(str(tmp_path))
    pipeline = pipeline_for(MODELS[0], dataset, "logs", ONCE, "--model.facet_features=normal,color")
    pipeline.run_train()
    scores, model = pipeline.run_test(), pipeline.model.segmenter.model
    assert model.uses_color and not model.attributes and pipeline.load_ckpt().name == "last.pth"
    theirs, truth = np.load("test/Toronto3D/L002.npy"), SCANS[1].labels
    assert scores["oa"] == pytest.approx((theirs == truth)[truth > 0].mean())


class Remembered(BaseDataset):
    """A user's own, without files, with ids that skip numbers and instances that count from 1."""

    def __init__(self, scans):
        super().__init__(dataset_path="", name="Remembered", ignored_label_inds=[255])
        self.scans, self.saved = scans, {}

    @staticmethod
    def get_label_to_names():
        return {10 * label: name for label, name in enumerate(CLASS_NAMES)}

    def get_split_list(self, split):
        return [number for number, name in enumerate(SPLITS) if split.startswith(name)]

    def get_split(self, split):
        return RememberedSplit(self, split)

    def is_tested(self, attr):
        return attr["name"] in self.saved

    def save_test_result(self, results, attr):
        self.saved[attr["name"]] = results


class RememberedSplit(BaseDatasetSplit):
    def __len__(self):
        return len(self.path_list)

    def get_data(self, idx):
        scan = self.dataset.scans[self.path_list[idx]]
        labels = np.r_[255, 10 * scan.labels[1:]]
        return {"point": scan.points, "feat": None, "label": labels, "instance": scan.instances + 1}

    def get_attr(self, idx):
        return {"name": f"scan {self.path_list[idx]}", "split": self.split}


def test_a_users_subclass_trains_sstnet_and_its_changes_are_noticed():
    dataset = Remembered(list(SCANS))
    pipeline = pipeline_for(MODELS[1], dataset, "logs", ONCE)
    pipeline.run_train()
    scores = pipeline.run_test()
    assert pipeline.model.segmenter.model.background[0] == "floor"
    hits = dataset.saved["scan 3"]["predict_labels"] == SCANS[3].labels
    assert scores["oa"] == pytest.approx(hits[1:].mean()) and "ap" in scores
    dataset.scans[0] = replace(SCANS[0], labels=SCANS[0].labels % 2)
    with pytest.raises(InputError, match="training data's digest"):
        pipeline_for(MODELS[1], dataset, "logs", ONCE).run_train()


def randlanet(classes, ignored):
    layers = {"num_layers": 2, "sub_sampling_ratio": [4, 4], "dim_output": [8, 8]}
    return ml3d.models.RandLANet(
        num_classes=classes,
        ignored_label_inds=ignored,
        in_channels=6,
        num_points=1024,
        augment={},
        **layers,
    )


def test_randlanet_trains_and_tests_on_a_scan_folder(scans):
    rewrite(scans, "train/*", lambda scan: replace(scan, labels=np.r_[[-1] * 99, scan.labels[99:]]))
    dataset = ScanFolder(scans, val_files="*3", test_result_folder="out", steps_per_epoch_train=2)
    options = {"max_epoch": 0, "optimizer": {"lr": 0.01}, "num_workers": 0, "device": "cpu"}
    pipeline = ml3d.pipelines.SemanticSegmentation(
        randlanet(5, [-1]), dataset, pin_memory=False, **options
    )
    pipeline.run_train()
    pipeline.run_test()
    pairs = [(read_scan(path), read_scan(f"out/{path.name}")) for path in scans.glob("test/*")]
    assert all(saved.class_names == CLASS_NAMES for _, saved in pairs) and len(pairs) == 2
    hits = sum((scan.labels == saved.labels).sum() for scan, saved in pairs)
    assert pipeline.metric_test.confusion_matrix.trace() == hits
    with pytest.raises(InputError, match=r"set model\.num_classes to 5"):
        dataset.save_test_result(
            {"predict_scores": np.ones((9, 4))}, dataset.get_split("test").get_attr(0)
        )


@pytest.mark.parametrize(
    ("model", "right"), [("PicassoNet", "MeshSegmentation"), ("SSTNet", "InstanceSegmentation")]
)
def test_the_wrong_pipeline_names_the_right_one(scans, model, right):
    dataset = ScanFolder(scans)
    pipeline = ml3d.pipelines.SemanticSegmentation(getattr(o3d_picasso, model)(), dataset)
    for action in pipeline.run_train, pipeline.run_test, lambda: pipeline.run_inference({}):
        with pytest.raises(InputError, match=f"cannot run {model}: use {right}"):
            action()
    with pytest.raises(InputError, match=r"cannot run RandLANet.*SemanticSegmentation"):
        getattr(o3d_picasso, right)(randlanet(5, [-1]), dataset)


def test_two_pipelines_that_share_a_data_set_keep_their_predictions_apart(scans, tmp_path):
    dataset = ScanFolder(scans)
    for logs in "first", "second":
        pipeline = pipeline_for(MODELS[0], dataset, logs, ONCE)
        pipeline.run_train()
        pipeline.run_test()
        assert len(list(tmp_path.glob(f"{logs}/*/predictions/*.ply"))) == 2


def test_open3ds_objects_go_in_and_come_out():
    segmenter, scan = o3d_picasso.load("sstnet"), o3d_picasso.generate_room(1, resolution=0.1)
    mesh = o3d.geometry.TriangleMesh(
        o3d.utility.Vector3dVector(scan.points), o3d.utility.Vector3iVector(scan.faces)
    )
    result, bare = segmenter.predict(scan), segmenter.predict(replace(scan, faces=None))
    clouds = [
        o3d.geometry.PointCloud(mesh.vertices),
        o3d.t.geometry.PointCloud(scan.points),
        scan.points,
    ]
    for expected, forms in (
        (result, [mesh, o3d.t.geometry.TriangleMesh.from_legacy(mesh)]),
        (bare, clouds),
    ):
        for form in forms:
            np.testing.assert_array_equal(segmenter.predict(form).labels, expected.labels)

    legacy = result.to_open3d("instances")
    np.testing.assert_array_equal(legacy.triangles, scan.faces)
    assert len(result.open3d_boxes()) == len(result.confidences) > 1
    for number, box in enumerate(result.open3d_boxes()):
        part = legacy.select_by_index(np.flatnonzero(result.instances == number), cleanup=False)
        np.testing.assert_allclose(
            [box.min_bound, box.max_bound], [part.get_min_bound(), part.get_max_bound()]
        )
        np.testing.assert_allclose(np.asarray(part.vertex_colors)[0], box.color, atol=0.03)
    cloud = bare.to_open3d(tensor=True).point
    np.testing.assert_array_equal(cloud.label.numpy()[:, 0], bare.labels)
    assert len(np.unique(cloud.colors.numpy(), axis=0)) == len(set(bare.labels))
    for wrong, message in (
        (o3d.geometry.PointCloud(), "no vertices"),
        ({}, "expected a scan, a path"),
    ):
        with pytest.raises(InputError, match=message):
            segmenter.predict(wrong)
