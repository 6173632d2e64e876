"""The pipelines, in process, on the real Open3D-ML."""

import json
import pickle
import shutil
from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch

pytest.importorskip("open3d")

from runs import MODELS, config_path, pipeline_for, rewrite, run_for
from solids import CLASS_NAMES, solids, write_solids
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import o3d_picasso
from o3d_picasso import InputError, read_scan, write_scan
from o3d_picasso.cli import main
from o3d_picasso.inference import Result, checkpoint
from o3d_picasso.training.scoring import scorer_for


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    write_solids(folder / "scans", train=40, test=8, seed=1)
    for config, command in product(MODELS, ("train", "test")):
        places = ["--dataset_path", str(folder / "scans"), "--main_log_dir", str(folder)]
        assert main([command, "-c", config_path(config), *places]) == 0
    return folder


def run_folder(logs, model):
    return logs / f"{model}_ScanFolder_torch"


def test_both_networks_learn(trained):
    semantic, instance = (
        json.loads((run_folder(trained, m) / "metrics.json").read_text())
        for m in ("PicassoNet", "SSTNet")
    )
    assert semantic["miou"] > 0.8 and list(semantic["per_class"]) == list(CLASS_NAMES)
    assert instance["ap50"] > 0.6 and instance["per_class"]["floor"]["ap"] is None
    assert {"oa", "macc", "miou", "ap", "ap25", "mcov", "mwcov", "mprec", "mrec"} < set(instance)
    events = EventAccumulator(str(run_folder(trained, "SSTNet") / "tensorboard")).Reload()
    assert (run_folder(trained, "SSTNet") / "metrics_confusion.png").exists()
    assert events.Scalars("loss/semantic")[-1].value < events.Scalars("loss/semantic")[0].value / 2
    assert events.Scalars("loss/score")[0].step == 9


def test_saved_predictions_give_the_reported_score(trained):
    run = run_folder(trained, "PicassoNet")
    hits = [
        read_scan(p).labels == read_scan(run / "predictions" / p.name).labels
        for p in trained.glob("scans/test/*")
    ]
    assert json.loads((run / "metrics.json").read_text())["oa"] == pytest.approx(
        np.concatenate(hits).mean()
    )


def test_instances_come_with_class_confidence_and_box(trained):
    path = run_folder(trained, "SSTNet") / "predictions" / "solids_000.ply"
    scan, listed = read_scan(path), json.loads(path.with_suffix(".json").read_text())
    assert [entry["instance"] for entry in listed] == np.unique(scan.instances)[1:].tolist() != []
    assert sorted(listed, key=lambda entry: -entry["confidence"]) == listed
    for entry in listed:
        inside = scan.instances == entry["instance"]
        assert entry["box"] == [
            scan.points[inside].min(0).tolist(),
            scan.points[inside].max(0).tolist(),
        ]
        assert set(scan.labels[inside]) == {CLASS_NAMES.index(entry["class"])}


@pytest.mark.parametrize("model", ["PicassoNet", "SSTNet"])
def test_a_checkpoint_labels_a_scans_own_vertices(trained, model):
    segmenter = o3d_picasso.load(run_folder(trained, model) / "checkpoint" / "last.pth")
    scan = read_scan(trained / "scans/test/solids_000.ply")
    plain = segmenter.predict(scan)
    points = np.r_[scan.points[scan.faces.ravel()].astype(float) + 4e6, [[np.nan] * 3]]
    soup = segmenter.predict(o3d_picasso.Scan(points, np.arange(scan.faces.size).reshape(-1, 3)))
    assert (soup.labels[:-1] == plain.labels[scan.faces.ravel()]).mean() > 0.97 and soup.labels[
        -1
    ] == -1
    assert plain.class_names == CLASS_NAMES and plain.scores.sum(1) == pytest.approx(1, abs=1e-5)


def test_sstnet_on_a_bare_cloud_a_bare_floor_and_one_point(trained):
    segmenter = o3d_picasso.load(run_folder(trained, "SSTNet") / "checkpoint" / "last.pth")
    scan = read_scan(trained / "scans/test/solids_000.ply")
    assert len(segmenter.predict(replace(scan, faces=None)).confidences) >= 2
    for part in scan.labels == 0, np.arange(len(scan.points)) == 0:
        result = segmenter.predict(scan.select(part))
        assert result.boxes.shape == (0, 2, 3) and set(result.instances) == {-1}


@pytest.mark.parametrize("config", MODELS)
def test_run_inference_agrees_with_predict(trained, config):
    pipeline = pipeline_for(config, o3d_picasso.ScanFolder(trained / "scans"), trained)
    data = pickle.loads(pickle.dumps(pipeline.dataset.get_split("testing"))).get_data(0)
    results = pipeline.run_inference(data)
    expected = o3d_picasso.load(pipeline.load_ckpt()).predict(trained / "scans/test/solids_000.ply")
    np.testing.assert_array_equal(results["predict_labels"], expected.labels)
    np.testing.assert_array_equal(results["predict_scores"], expected.scores)
    assert ("predict_boxes" in results) == (config == "sstnet_solids")
    assert pipeline.dataset.cfg.name == "ScanFolder" and data["feat"].max() > 1
    assert list(pipeline.model.parameters()) == list(pipeline.model.segmenter.network.parameters())


def test_the_true_instances_score_full_marks(trained):
    scorer = scorer_for(
        o3d_picasso.load(run_folder(trained, "SSTNet") / "checkpoint" / "last.pth"), {}
    )
    scan = solids(np.random.default_rng(1))
    labels = scan.labels[np.unique(scan.instances, return_index=True)[1][1:]]
    result = Result(
        CLASS_NAMES, scan.labels, None, None, scan.instances, labels, np.ones(len(labels))
    )
    scorer.add(replace(scan, instances=scan.instances * 5000 + 5000), result)
    assert {score for key, score in scorer.scores().items() if key != "per_class"} == {1}


def test_settling_changes_the_norms_statistics_and_no_weight(scans):
    runs = [
        run_for(scans, "picassonet_solids", f"--pipeline.settle_norms={on}", logs=on)
        for on in ("false", "true")
    ]
    for run in runs:
        run.train()
    plain, settled = (checkpoint.read(run.load())["model_state_dict"] for run in runs)
    changed = {key.rpartition(".")[2] for key in plain if not torch.equal(plain[key], settled[key])}
    assert changed == {"running_mean", "running_var", "num_batches_tracked"}


def test_another_runs_checkpoints_are_never_overwritten(scans):
    first = run_for(scans, "picassonet_solids")
    first.train()
    before = (first.logs / "checkpoint/last.pth").read_bytes()
    with pytest.raises(InputError, match=r"model\.depth was 1 and is now 2"):
        run_for(scans, "picassonet_solids", "--model.depth=2").train()
    (scans / "train/solids_000.ply").unlink()
    with pytest.raises(InputError, match="training data"):
        run_for(scans, "picassonet_solids").train()
    assert (first.logs / "checkpoint/last.pth").read_bytes() == before


def test_validation_picks_the_checkpoint_and_test_data_never_does(scans):
    plain = run_for(scans, "picassonet_solids", logs="plain")
    plain.train()
    assert plain.load().name == "last.pth"
    checked = run_for(scans, "picassonet_solids", "--dataset.val_files", "*_003")
    assert [len(checked.dataset.split(name)) for name in ("train", "val", "all")] == [3, 1, 6]
    checked.train()
    events = EventAccumulator(str(checked.logs / "tensorboard")).Reload()
    curve = [event.value for event in events.Scalars("val/miou")]
    assert len(events.Scalars("val/loss")) == len(events.Scalars("val_iou/floor")) == len(curve)
    best = checkpoint.read(checked.load())
    assert best["best"] == pytest.approx(max(curve)) == curve[best["epoch"] - 1]


def test_training_starts_from_ckpt_path_if_it_fits(scans, trained):
    path = run_folder(trained, "PicassoNet") / "checkpoint/last.pth"
    tuned = run_for(
        scans, "picassonet_solids", f"--model.ckpt_path={path}", "--pipeline.learning_rate=1e-5"
    )
    tuned.train()
    assert tuned.test()["miou"] > 0.7
    with pytest.raises(InputError, match=r"does not fit the model: model\.depth"):
        run_for(scans, "picassonet_solids", f"--model.ckpt_path={path}", "--model.depth=2").train()
    with pytest.raises(InputError, match="holds PicassoNet, not SSTNet"):
        run_for(scans, "sstnet_solids", f"--model.ckpt_path={path}").test()
    (scans / "classes.txt").write_text("\n".join([*CLASS_NAMES, "torus"]))
    with pytest.raises(InputError, match=r"was trained on the classes floor.* also has torus"):
        run_for(scans, "picassonet_solids", f"--model.ckpt_path={path}").test()


def test_labels_on_faces_are_scored_on_faces(scans):
    rewrite(
        scans,
        "*/*.ply",
        lambda s: replace(s, labels=None, colors=None, face_labels=s.labels[s.faces[:, 0]]),
    )
    pipeline = run_for(
        scans, "picassonet_solids", "--model.prepare.frame=shape", "--model.vertex_features=heat"
    )
    pipeline.train()
    scores = pipeline.test()
    hits = [
        read_scan(p).face_labels == read_scan(pipeline.logs / "predictions" / p.name).face_labels
        for p in scans.glob("test/*")
    ]
    assert scores["oa"] == pytest.approx(np.concatenate(hits).mean())


@pytest.mark.parametrize(
    "config", ["picassonet_folder", "sstnet_folder", "sstnet_quick", "sstnet_tabletop"]
)
def test_the_other_configs_run_on_colourless_scans_with_an_unlabelled_test_split(scans, config):
    rewrite(scans, "train/*.ply", lambda s: replace(s, colors=None))
    rewrite(scans, "test/*.ply", lambda s: replace(s, labels=None, instances=None))
    pipeline = run_for(scans, config)
    pipeline.train()
    assert pipeline.test()["miou"] is None
    assert (pipeline.logs / "predictions/solids_001.ply").exists()


def test_a_users_own_superpoints_are_used(scans):
    scan = read_scan(scans / "train/solids_000.ply")
    write_scan(
        scans / "train/solids_000.ply", replace(scan, superpoints=100 * (scan.instances + 1))
    )
    pipeline = run_for(scans, "sstnet_solids", "--model.superpoints.source=file")
    stored = read_scan(scans / "train/solids_000.ply")
    assert (
        pipeline.model.model().preparer()(stored).scan.superpoints.tolist()
        == (scan.instances + 1).tolist()
    )
    with pytest.raises(InputError, match=r"solids_001\.ply has no `superpoint`"):
        pipeline.train()


@pytest.mark.parametrize(
    ("config", "change", "message"),
    [
        (
            "picassonet_solids",
            lambda s: replace(s, labels=s.labels + 5),
            "has the label 5, but the 5 classes",
        ),
        ("picassonet_solids", lambda s: replace(s, labels=None), "has no labels"),
        ("picassonet_folder", lambda s: replace(s, colors=None), "has no vertex colours"),
        (
            "sstnet_solids",
            lambda s: replace(s, labels=None, face_labels=s.labels[s.faces[:, 0]]),
            "has its labels on faces",
        ),
    ],
)
def test_a_bad_scan_is_named_before_training_starts(scans, config, change, message):
    rewrite(scans, "train/solids_002.ply", change)
    with pytest.raises(InputError, match=rf"solids_002\.ply {message}"):
        run_for(scans, config).train()


@pytest.mark.parametrize("config", MODELS)
def test_divergence_stops_training_and_names_the_scans(scans, config):
    with pytest.raises(InputError, match=r"not finite on .*solids_"):
        run_for(scans, config, "--pipeline.learning_rate=1e30", "--pipeline.batch_size=1").train()


def test_predictions_never_overwrite_the_scans(scans, trained):
    path = run_folder(trained, "PicassoNet") / "checkpoint/last.pth"
    with pytest.raises(InputError, match="must lie outside"):
        run_for(
            scans,
            "picassonet_solids",
            f"--model.ckpt_path={path}",
            f"--dataset.test_result_folder={scans}/test",
        ).test()


def test_folders_in_any_letter_case_and_with_subfolders(scans):
    shutil.move(scans / "train", scans / "Training")
    shutil.move(scans / "test", scans / "Training" / "more")
    (scans / "Training" / "._solids_000.ply").write_text("macOS litter")
    split = o3d_picasso.ScanFolder(scans).get_split("train")
    assert len(split) == 6 and split.get_attr(0)["name"] == "more/solids_000"


def test_strings_are_coerced():
    given = {
        "widths": "[8, 16]",
        "strides": 3,
        "radii": "1e-1",
        "decoder_widths": "8",
        "facet_features": "shape,bend",
    }
    settings = o3d_picasso.PicassoNet(
        **given, augment={"flip": "true", "max_vertices": "null"}
    ).state.model()
    assert (settings.widths, settings.strides, settings.radii) == ((8, 16), (3,), (0.1,))
    assert settings.facet_features == ("shape", "bend") and settings.augment.flip is True
    assert (
        o3d_picasso.SSTNet(prepare={"scale": "2"}, background="wall").state.model().prepare.frame
        == "centred"
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("test", "there is no checkpoint in"),
        ("test --ckpt_path nowhere.pth", "there is no checkpoint file at nowhere.pth"),
        (f"test --ckpt_path {__file__}", "is not a checkpoint"),
        (
            "train --pipeline.learnig_rate 1",
            "unknown option pipeline.learnig_rate. Did you mean learning_rate?",
        ),
        ("train --model.augment.flipp true", "Did you mean flip?"),
        ("train --model.rotate any", "Did you mean augment.rotate?"),
        ("train --num_workers 0", "Did you mean --pipeline.num_workers?"),
        ("train --batch_size 0", "pipeline.batch_size: input should be greater than 0"),
        (
            "train --pipeline.learning_rate fast",
            "pipeline.learning_rate: input should be a valid number",
        ),
        (
            "train --pipeline.learning_rate inf",
            "pipeline.learning_rate: input should be a finite number",
        ),
        ("train --model.widths 8,8", "strides needs one entry fewer than widths"),
        ("train --model.name picassonet", "Did you mean PicassoNet?"),
        (
            "train --pipeline.name InstanceSegmentation",
            "the pipeline for PicassoNet is MeshSegmentation",
        ),
        ("train --dataset_path nowhere", "nowhere is not a folder"),
        ("train --dataset.val_files *", "has no scans to train on"),
        ("train --seed -1", "--seed must not be negative"),
        ("train -c picasonet_folder", "Did you mean picassonet_folder?"),
    ],
)
def test_mistakes_get_a_message_and_a_failing_exit(scans, capsys, arguments, message):
    command, *rest = arguments.split()
    common = [
        "-c",
        config_path("picassonet_solids"),
        "--dataset_path",
        str(scans),
        "--main_log_dir",
        str(scans.parent / "logs"),
    ]
    assert main([command, *common, *rest]) == 1
    assert message in capsys.readouterr().err


def test_info_passes_here(capsys):
    assert main(["info"]) == 0
    assert "finds the plugin" in capsys.readouterr().out
