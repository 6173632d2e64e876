"""`o3d-picasso evaluate`."""

import re
from argparse import Namespace
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from o3d_picasso.cli.sources import find, truth_for
from o3d_picasso.console import say, warn
from o3d_picasso.data.labels import zero_is_no_instance
from o3d_picasso.data.renaming import in_classes, parse_renames, renamed
from o3d_picasso.errors import InputError
from o3d_picasso.inference import Result
from o3d_picasso.inference.segmenter import MIN_CONFIDENCE
from o3d_picasso.io import Scan
from o3d_picasso.io.files import check_ours, start_of
from o3d_picasso.io.palette import STRUCTURE, class_names_of
from o3d_picasso.io.parts import majority
from o3d_picasso.training.display import progress_bar
from o3d_picasso.training.scoring import InstanceScorer, SemanticScorer, report_scores


def run(flags: Namespace) -> int:
    if flags.output:
        _check_output(flags.output, flags.force)
    results, truths = find(flags.results, flags), find(flags.truth, flags)
    renames = parse_renames(flags.map)

    def truth_of(name: str) -> Scan | None:
        return truth_for(name, truths, flags.truth, any_will_do=len(results) == 1)

    # The scans are read twice, since any of them may bring a class that the others lack.
    true_names, predicted_names, scored, have_objects = dict[str, str](), dict[str, str](), [], True
    unused, least_sure = {old for old in renames if not old.startswith("class ")}, 1.0
    with progress_bar() as bar:
        for name in bar.track(results, description="Reading"):
            if (truth := truth_of(name)) is None or (truth.scored_labels() < 0).all():
                continue
            result = results[name]()
            unused -= {each.casefold() for each in (*result.class_names, *truth.class_names)}
            if result.instances is not None and result.confidences is not None:
                least_sure = result.confidences[result.instances >= 0].min(initial=least_sure)
            result, truth = _checked(result, truth, renames)
            true_names |= {each.casefold(): each for each in _present(truth, truth.class_names)}
            predicted_names |= {each.casefold(): each for each in result.class_names}
            have_objects &= result.instances is not None and truth.instances is not None
            scored.append(name)
        if not scored:
            raise InputError(f"--truth {flags.truth} has no labels for {', '.join(results)}")
        names = _all_classes(true_names, predicted_names)
        scorer = InstanceScorer(names, None, STRUCTURE) if have_objects else SemanticScorer(names)
        for name in bar.track(scored, description="Scoring"):
            truth = truth_of(name)
            assert truth is not None
            result, truth = _checked(results[name](), truth, renames)
            scorer.add(in_classes(truth, names), _as_result(result, names), name)
    if unused:
        warn(f"--map names {', '.join(sorted(unused))}, but no scan has such a class.")
    if have_objects and MIN_CONFIDENCE <= least_sure < 1:
        warn("AP counts doubtful objects too. To list them, predict with --min_confidence 0.")
    if skipped := sorted(set(results) - set(scored)):
        warn(f"{flags.truth} has no labels for {', '.join(skipped)}, so those are not scored.")
    say(f"Scored {len(scored)} of the {len(truths)} scans in {flags.truth}.")
    report_scores(scorer, flags.output)
    return 0


def _all_classes(true: Mapping[str, str], predicted: Mapping[str, str]) -> list[str]:
    """The true classes, then any others. Both map a name in lower case to its own spelling."""
    if not true.keys() & predicted.keys():
        raise InputError(
            f"the results' classes ({', '.join(predicted.values())}) and the true ones"
            f" ({', '.join(true.values())}) share no name: pair them with --map OLD=NEW"
        )
    if unknown := [name for key, name in true.items() if key not in predicted]:
        warn(f"The results have no class {', '.join(unknown)}. --map renames theirs to match.")
    return [*true.values(), *(name for key, name in predicted.items() if key not in true)]


def _check_output(path: Path, force: bool) -> None:
    if path.suffix.lower() != ".json":
        raise InputError(f"-o {path} must end in .json")
    if not force:
        check_ours(path, lambda file: re.match(rb'{\s*"oa":', start_of(file)), "list of scores")


def _present(scan: Scan, names: Sequence[str]) -> list[str]:
    """The names of the labels that it has, in their order."""
    labels = scan.scored_labels()
    return [names[label] for label in np.flatnonzero(np.bincount(labels[labels >= 0])).tolist()]


def _checked(result: Scan, truth: Scan, renames: Mapping[str, str]) -> tuple[Scan, Scan]:
    """Both under their new class names, if they are the same scan and their labels have names."""
    if result.labels is None and result.face_labels is None:
        raise InputError(f"{result.name} has no labels")
    if not _have_same_vertices(result, truth):
        raise InputError(
            f"{result.name} and {truth.name} must have the same vertices, in one order"
        )
    if bool(result.class_names) != bool(truth.class_names):
        bare = truth if result.class_names else result
        raise InputError(
            f"{bare.name} does not name its classes: list them in a classes.txt beside it"
        )
    if truth.class_names:
        own = class_names_of(truth)
        unnamed = {*_present(truth, own)} - {*truth.class_names, *renames}
        if number := min(unnamed, default="").removeprefix("class "):
            raise InputError(
                f"{truth.name} has the label {number}, which its classes do not name."
                f" If it means no label, give --map {number}="
            )
    if (
        truth.labels is not None
        and truth.instances is not None
        and zero_is_no_instance(truth.labels, truth.instances)
    ):
        truth = replace(truth, instances=np.where(truth.instances == 0, -1, truth.instances))
    # A name that both sides have is renamed only in the results, unless it is to be left out.
    theirs = {name.casefold() for name in result.class_names}
    for_truth = {old: new for old, new in renames.items() if not new or old not in theirs}
    return _with_names(result, renames), _with_names(truth, for_truth)


def _with_names(scan: Scan, renames: Mapping[str, str]) -> Scan:
    names = dict.fromkeys(filter(None, renamed(class_names_of(scan), renames)))
    return in_classes(replace(scan, instances=scan.distinct_instances()), list(names), renames)


def _have_same_vertices(a: Scan, b: Scan) -> bool:
    """Up to the rounding of a format such as LAS."""
    if len(a.points) != len(b.points):
        return False
    finite = a.finite() & b.finite()
    ours, theirs = a.points[finite], b.points[finite]
    return bool(np.abs(ours - theirs).max(initial=0) <= np.ptp(theirs, axis=0).max() / 100)


def _as_result(scan: Scan, names: Sequence[str]) -> Result:
    scan = in_classes(scan, names)
    labels, face_labels = scan.vertex_labels(), scan.face_labels
    if face_labels is None and len(scan.triangles):
        face_labels = majority(labels, scan.triangles)
    result = Result(tuple(names), labels, face_labels=face_labels)
    if (instances := scan.instances) is not None:
        inside, count = instances >= 0, instances.max(initial=-1) + 1
        result.instances = instances
        result.instance_labels = np.empty(count, np.int32)
        result.instance_labels[instances[inside]] = labels[inside]
        result.confidences = np.ones(count, np.float32)
        if scan.confidences is not None:
            result.confidences[instances[inside]] = scan.confidences[inside]
    return result
