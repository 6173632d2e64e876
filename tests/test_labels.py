"""A data set's labels mean what its owner meant, and no scan is in two splits."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from runs import MODELS, config_path, rewrite, run_for
from solids import CLASS_NAMES, solids

from o3d_picasso import InputError, read_config, read_scan, write_scan
from o3d_picasso.data.datasets.scan_folder import ScanFolder
from o3d_picasso.data.fingerprints import KnownScans, fingerprint_of
from o3d_picasso.data.labels import zero_is_no_instance

SCAN = replace(solids(np.random.default_rng(3)), class_names=())
LAS_CODES = np.array([2, 6, 5, 64, 17])


def read_back(folder, scan, classes=CLASS_NAMES, **options):
    write_scan(folder / "train/a.ply", scan)
    (folder / "classes.txt").write_text("\n".join(classes))
    dataset = ScanFolder(dataset_path=folder, **options)
    return dataset.checked(folder / "train/a.ply")


def names_of(scan):
    return np.array([*scan.class_names, "none"])[scan.labels].tolist()


TRUTH = np.array(CLASS_NAMES)[SCAN.labels].tolist()


def test_a_header_is_matched_to_classes_txt_by_name(tmp_path):
    named = replace(SCAN, class_names=tuple(name.upper() for name in CLASS_NAMES))
    assert names_of(read_back(tmp_path, named, ["torus", *CLASS_NAMES[::-1]])) == TRUTH
    assert names_of(read_back(tmp_path, named, label_ids="1,2,3,4,5", ignored_labels=0)) == TRUTH
    on_faces = replace(named, labels=None, face_labels=SCAN.labels[SCAN.faces[:, 0]])
    read = read_back(tmp_path, on_faces, CLASS_NAMES[::-1])
    np.testing.assert_array_equal(read.face_labels, 4 - on_faces.face_labels)


def test_a_class_that_classes_txt_lacks_is_refused_ignored_or_renamed(tmp_path):
    named, classes = replace(SCAN, class_names=CLASS_NAMES), ["ground", *CLASS_NAMES[1:]]
    with pytest.raises(InputError, match=r"a\.ply has the label 0 \(floor\), but"):
        read_back(tmp_path, named, classes)
    for options, name in (
        ({"ignored_labels": "Floor"}, "none"),
        ({"label_ids": "0,1,2,3,4"}, "ground"),
    ):
        read = read_back(tmp_path, named, classes, **options)
        assert names_of(read) == [name if each == "floor" else each for each in TRUTH]


def test_a_class_that_was_added_after_a_prediction_keeps_its_number(tmp_path):
    corrected = replace(SCAN, labels=np.where(SCAN.labels, SCAN.labels, 5), class_names=CLASS_NAMES)
    read = read_back(tmp_path, corrected, [*CLASS_NAMES, "rug"])
    assert names_of(read) == [name.replace("floor", "rug") for name in TRUTH]
    with pytest.raises(InputError, match="has the label 5"):  # which is now another class's line
        read_back(tmp_path, corrected, ["rug", *CLASS_NAMES])


@pytest.mark.parametrize("ids", [LAS_CODES, np.arange(1, 6)])
def test_ids_that_do_not_count_from_zero(tmp_path, ids):
    coded = replace(SCAN, labels=ids[SCAN.labels])
    numbered = [f"{number} {name}" for number, name in zip(ids, CLASS_NAMES, strict=True)]
    assert names_of(read_back(tmp_path, coded, numbered)) == TRUTH
    assert names_of(read_back(tmp_path, coded, label_ids=ids.tolist())) == TRUTH
    with pytest.raises(InputError, match="a different id for each of the 5 classes"):
        read_back(tmp_path, coded, label_ids="1,2")


def test_ignored_values_and_classes(tmp_path):
    labels = np.r_[255, -100, SCAN.labels[2:]]
    with pytest.raises(InputError, match=r"the label 255, .*dataset\.ignored_labels"):
        read_back(tmp_path, replace(SCAN, labels=labels))
    read = read_back(tmp_path, replace(SCAN, labels=labels), ignored_labels=[255, -100])
    assert names_of(read) == ["none", "none", *TRUTH[2:]]
    read = read_back(tmp_path, SCAN, ignored_labels="0")
    assert read.class_names == CLASS_NAMES[1:] and (read.labels == SCAN.labels - 1).all()


def test_fields_and_text_columns_by_name(tmp_path):
    kinds = np.r_[np.nan, SCAN.labels[1:]]
    scan = replace(
        SCAN,
        labels=0 * SCAN.labels,
        instances=None,
        attributes={"scalar_kind": kinds, "thing": SCAN.instances},
    )
    read = read_back(tmp_path, scan, label_field="Kind", instance_field="thing")
    assert names_of(read) == ["none", *TRUTH[1:]] and (read.instances == SCAN.instances).all()
    with pytest.raises(
        InputError, match=r"no column sort, which dataset\.label_field .*scalar_kind"
    ):
        read_back(tmp_path, scan, label_field="sort")
    np.savetxt(path := tmp_path / "train/b.txt", np.c_[SCAN.labels, SCAN.points])
    read = ScanFolder(dataset_path=tmp_path, columns="label,x,y,z").checked(path)
    assert names_of(read) == TRUTH and np.allclose(read.points, SCAN.points)


@pytest.mark.parametrize(
    ("labels", "instances", "is_none"),
    [
        ("wwwffcc", [0, 0, 0, 0, 0, 1, 2], True),
        ("fffcct", [0, 0, 0, 1, 2, 3], True),
        ("wwff", [0, 0, 0, 0], True),
        ("wwfcc", [-1, -1, -1, 0, 1], False),
        ("wwfcc", [0, 1, 0, 0, 1], False),  # counted within each class
        ("ccctf", [0, 0, 1, 2, 3], False),  # the first of two chairs
        ("cfff", [0, 1, 1, 1], False),
        ("cc", [0, 0], False),
        ("--ccct", [-1, -1, 0, 0, 0, 1], False),
        ("--ct", [0, 0, 1, 2], True),
    ],
)
def test_whether_instance_zero_is_an_object(labels, instances, is_none):
    labels = np.array(["-wfct".index(each) - 1 for each in labels])
    assert zero_is_no_instance(labels, np.array(instances)) == is_none


def test_instance_zero_for_none_leaves_the_floor_without_objects(scans, capsys):
    rewrite(scans, "*/*.ply", lambda scan: replace(scan, instances=scan.instances + 1))
    run = run_for(scans, "sstnet_solids", "--pipeline.max_epoch=1")
    run.train()
    labels = np.concatenate([read_scan(path).labels for path in scans.glob("train/*")])
    printed = capsys.readouterr().out
    assert (
        "Classes without objects: floor." in printed
        and f"floor {(labels == 0).mean():.1%}," in printed
    )
    told = ScanFolder(dataset_path=scans, no_instance=-1)
    assert told.read(scans / "train/solids_000.ply").instances.min() == 0


def test_a_fingerprint_survives_saving_again_and_tells_similar_scans_apart():
    rng = np.random.default_rng(0)
    known = KnownScans([("a", fingerprint_of(SCAN))])
    points = SCAN.points.astype(float)
    for copy in points.round(4), rng.permutation(points), points[:, [0, 2, 1]] + 4e6:
        assert known.twin_of(fingerprint_of(replace(SCAN, points=copy))) == "a"
    for other in 1.001 * points, points + rng.normal(0, 0.02, points.shape):
        assert known.twin_of(fingerprint_of(replace(SCAN, points=other))) is None


@pytest.mark.parametrize(("split", "role"), [("val", "validation"), ("test", "test")])
def test_training_refuses_a_training_scan_in_another_split(scans, split, role):
    scan = read_scan(scans / "train/solids_002.ply")
    (scans / split).mkdir(exist_ok=True)
    table = np.c_[scan.points, scan.labels][::-1]
    np.savetxt(scans / split / "other.txt", table, "%.5f", header="x y z label", comments="")
    run = run_for(scans, MODELS[0])
    with pytest.raises(InputError, match=f"{role} scan .*other.* training scan solids_002"):
        run.train()
    assert not list(run.logs.glob("checkpoint/*"))


def test_a_checkpoint_remembers_its_scans_and_is_scored_by_class_name(scans):
    run = run_for(scans, MODELS[0])
    run.train()
    scores, path = run.test(), run.load()
    (scans / "classes.txt").write_text("\n".join(CLASS_NAMES[::-1]))
    assert run_for(scans, MODELS[0], f"--model.ckpt_path={path}").test() == scores
    shutil.move(scans / "train/solids_003.ply", scans / "test/moved.ply")
    again = run_for(scans, MODELS[0], f"--model.ckpt_path={path}", logs="again")
    for action in again.test, again.train:
        with pytest.raises(InputError, match="same as the training scan solids_003"):
            action()


def test_testing_replaces_only_earlier_results_unless_forced(scans):
    folder = shutil.copytree(scans / "test", scans.parent / "labelled")
    (folder / "solids_000.ply").unlink()
    before = (folder / "solids_001.ply").read_bytes()
    options = [f"--dataset.test_result_folder={folder}", "--pipeline.max_epoch=1"]
    run = run_for(scans, MODELS[0], *options)
    run.train()
    with pytest.raises(InputError, match=r"solids_001\.ply is not an earlier result.*--force"):
        run.test()
    assert [path.read_bytes() for path in folder.iterdir()] == [before]
    assert run_for(scans, MODELS[0], *options, "--pipeline.force=true").test() == run.test()
    assert read_scan(folder / "solids_001.ply").confidences is not None


def test_a_repeated_key_in_a_config_is_an_error(tmp_path):
    text = Path(config_path(MODELS[0])).read_text()
    (tmp_path / "twice.yml").write_text(text + "  batch_size: 2\n")
    with pytest.raises(
        InputError, match=r"twice\.yml .*batch_size is given twice, on lines 23 and 27"
    ):
        read_config(tmp_path / "twice.yml")
