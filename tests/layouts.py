"""Generated rooms, written as ScanNet and S3DIS are distributed, with their quirks."""

import json
import pickle
from functools import cache

import numpy as np

from o3d_picasso import ops
from o3d_picasso.rooms import CLASS_NAMES, generate_room

# Each generated class as a raw category of ScanNet, its NYU40 id, and a file name of S3DIS.
NAMES = {
    "floor": ("floor", 2, "floor"),
    "wall": ("wall", 1, "wall"),
    "ceiling": ("ceiling", 22, "ceiling"),
    "door": ("door", 8, "door"),
    "window": ("window", 9, "window"),
    "chair": ("office chair", 5, "chair"),
    "table": ("table", 7, "table"),
    "sofa": ("couch", 6, "sofa"),
    "bed": ("bed", 4, "stairs"),
    "cabinet": ("cabinet", 3, "board"),
    "shelf": ("bookshelf", 10, "bookcase"),
    "clutter": ("trash can", 39, "clutter"),
    "toilet": ("toilet", 33, "clutter"),
    "sink": ("sink", 34, "clutter"),
    "bathtub": ("bathtub", 36, "clutter"),
    "refrigerator": ("refrigerator", 24, "clutter"),
    "curtain": ("curtain", 16, "clutter"),
}
RAW, NYU40, S3DIS = (np.array([NAMES[name][i] for name in CLASS_NAMES]) for i in range(3))
SCENES = {
    "train": ["scene0000_00", "scene0001_01"],
    "val": ["scene0011_00"],
    "test": ["scene0707_00"],
}
ALIGNMENT = np.array([[0.6, 0.8, 0, -2], [-0.8, 0.6, 0, 1], [0, 0, 1, -0.1], [0, 0, 0, 1]])


@cache
def room(seed):
    return generate_room(seed, resolution=0.1)


def objects_of(scan):
    """Walls, floors and ceilings are objects too."""
    return np.unique(
        np.where(scan.instances < 0, scan.labels, 100 + scan.instances), return_inverse=True
    )[1]


def bytes_of(scan):
    return (scan.colors * 255).round().astype("u1")


def write_mesh(path, scan, labels=None):
    fields = [("xyz", "<f4", 3), ("rgb", "u1", 3), ("alpha", "u1")] + [("label", "<u2")] * (
        labels is not None
    )
    vertices, faces = np.zeros(len(scan.points), fields), np.zeros(len(scan.faces), "u1, (3,)<i4")
    vertices["xyz"], vertices["rgb"], vertices["alpha"] = scan.points, bytes_of(scan), 255
    faces["f0"], faces["f1"] = 3, scan.faces
    header = ["ply", "format binary_little_endian 1.0", "comment VCGLIB generated"]
    header += [f"element vertex {len(vertices)}", *(f"property float {axis}" for axis in "xyz")]
    header += [f"property uchar {name}" for name in ("red", "green", "blue", "alpha")]
    if labels is not None:
        vertices["label"] = labels
        header.append("property ushort label")
    header += [
        f"element face {len(faces)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    path.write_bytes("\n".join(header).encode() + vertices.tobytes() + faces.tobytes())


def annotated(scan):
    """The vertices that have an annotation: the last object lacks one."""
    return objects_of(scan) < objects_of(scan).max()


def nyu40_of(scan):
    return np.where(annotated(scan), NYU40[scan.labels], 0)


def segments_of(scan):
    """As in ScanNet, a segment's id is one of its vertices, and no segment lies in two objects."""
    pairs = ops.superpoints(scan.points, scan.faces).numpy() * 1000 + objects_of(scan)
    _, first, index = np.unique(pairs, return_index=True, return_inverse=True)
    return first[index]


def scenes():
    named = [(split, name) for split, names in SCENES.items() for name in names]
    return [(split, name, room(seed)) for seed, (split, name) in enumerate(named)]


def write_scannet(root):
    for split, name, scan in scenes():
        folder = root / ("scans_test" if split == "test" else "scans") / name
        folder.mkdir(parents=True)
        write_mesh(folder / f"{name}_vh_clean_2.ply", scan)
        meta = f"axisAlignment = {' '.join(f'{x:f}' for x in ALIGNMENT.flat)} \n" * (
            split != "test"
        )
        (folder / f"{name}.txt").write_text(f"{meta}colorHeight = 968\nsceneType = Office\n")
        if split == "test":
            continue
        write_mesh(folder / f"{name}_vh_clean_2.labels.ply", scan, nyu40_of(scan))
        segments, objects = segments_of(scan), objects_of(scan)
        listing = {
            "params": {"kThresh": "0.010000"},
            "sceneId": name,
            "segIndices": segments.tolist(),
        }
        (folder / f"{name}_vh_clean_2.0.010000.segs.json").write_text(json.dumps(listing))
        groups = [
            {"id": i, "objectId": i, "segments": np.unique(segments[objects == i]).tolist()}
            | {"label": RAW[scan.labels[objects == i][0]]}
            for i in range(objects.max())
        ]
        (folder / f"{name}.aggregation.json").write_text(
            json.dumps({"sceneId": name, "segGroups": groups})
        )
    (root / "scans" / "scene0002_00").mkdir()  # a download that broke off
    return root


def write_stock_scannet(root):
    root.mkdir()
    for _, name, scan in scenes()[:-1]:
        np.save(root / f"{name}_vert.npy", np.c_[scan.points, bytes_of(scan)].astype("f4"))
        np.save(root / f"{name}_sem_label.npy", nyu40_of(scan).astype("u4"))
        np.save(
            root / f"{name}_ins_label.npy", ((objects_of(scan) + 1) * annotated(scan)).astype("u4")
        )
        np.save(root / f"{name}_bbox.npy", np.zeros((0, 7)))
    return root


def s3dis_rooms(areas):
    return [(f"Area_{area}", f"office_{area}", room(area)) for area in areas]


def write_s3dis(root, areas=(1, 2, 5)):
    for area, name, scan in s3dis_rooms(areas):
        folder, objects = root / area / name / "Annotations", objects_of(scan)
        folder.mkdir(parents=True)
        for i in range(objects.max() + 1):
            rows = np.c_[scan.points, bytes_of(scan)][objects == i]
            path = folder / f"{S3DIS[scan.labels[objects == i][0]]}_{i + 1}.txt"
            np.savetxt(path, rows, "%.3f %.3f %.3f %d %d %d")
        (folder.parent / f"{name}.txt").write_text("a damaged whole-room file\n")
        (root / area / f"{area}_alignmentAngle.txt").write_text(f"## Global alignment\n{name} 90\n")
        for litter in ".DS_Store", "Icon", "._wall_1.txt":
            (folder / litter).write_bytes(b"\0\5\x16\7")
        (root / area / ".DS_Store").write_bytes(b"\0")
    return root


def write_stock_s3dis(root, class_names, areas=(1, 3, 5)):
    (root / "original_pkl").mkdir(parents=True)
    for area, name, scan in s3dis_rooms(areas):
        labels = [class_names.index(each.replace("stairs", "clutter")) for each in S3DIS]
        rows = np.c_[scan.points, bytes_of(scan), np.take(labels, scan.labels)]
        boxes = [["chair", *np.ones(7)]]
        (root / "original_pkl" / f"{area}_{name}.pkl").write_bytes(
            pickle.dumps([np.r_[rows, [[np.nan] * 7]], boxes])
        )
    return root


def write_custom3d(root):
    """Its test arrays have no labels, and it has nine classes."""
    for seed, split in enumerate(["train", "val", "test"]):
        scan = room(seed)
        (root / split).mkdir(parents=True)
        labels = [scan.labels % 9] * (split != "test")
        np.save(
            root / split / f"{seed}.npy", np.column_stack([scan.points, *labels, bytes_of(scan)])
        )
    return root
