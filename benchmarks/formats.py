"""Saving a result in each format, and reading the clouds that scanners write."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks import commands
from benchmarks.commands import floors, growth
from benchmarks.harness import Change
from o3d_picasso import load, read_scan


def write_e57(path, points, colors):
    import pye57

    names = ["cartesianX", "cartesianY", "cartesianZ", "colorRed", "colorGreen", "colorBlue"]
    with pye57.E57(str(path), "w") as file:
        file.write_scan_raw(dict(zip(names, [*points.T.copy(), *colors.T.copy()], strict=True)))


def write_pcd(path, points, colors, **options):
    import open3d as o3d

    cloud = o3d.t.geometry.PointCloud({"positions": points.astype("f4"), "colors": colors})
    o3d.t.io.write_point_cloud(str(path), cloud, **options)


def write_text(path, points, colors):
    import pyarrow as pa
    from pyarrow import csv

    table = pa.table([*points.T.round(4), *colors.T], list("xyzrgb"))
    csv.write_csv(table, path, csv.WriteOptions(include_header=False, delimiter=" "))


CLOUDS = {
    "XYZ text": (".xyz", write_text),
    "binary PCD": (".pcd", write_pcd),
    "compressed PCD": (".pcd", partial(write_pcd, compressed=True)),
    "E57": (".e57", write_e57),
}


def rows(scene):
    scans, model = [scene.scan, *floors(scene.scan, commands.LARGE)], load("sstnet", scene.device)
    results, change = [model.predict(scan) for scan in scans], growth(*scans)
    with TemporaryDirectory() as folder:

        def files(suffix):
            return [Path(folder, f"{size}{suffix}") for size in ("small", "large")]

        for kind in "PLY", "GLB", "HTML", "CSV", "NPY", "LAS":
            pairs = zip(results, files(f".{kind.lower()}"), strict=True)
            yield Change(
                f"Saving a result as {kind}", change, *(partial(r.save, p) for r, p in pairs)
            )
        for kind, (suffix, write) in CLOUDS.items():
            for scan, path in zip(scans, files(suffix), strict=True):
                colors = np.random.default_rng(0).integers(256, size=scan.points.shape, dtype="u1")
                write(path, scan.points.astype(float), colors)
            yield Change(f"Reading {kind}", change, *(partial(read_scan, p) for p in files(suffix)))
