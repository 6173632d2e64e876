"""The classes of ScanNet's two benchmarks, by the ids that a submission gives them."""

import csv
from functools import cache
from pathlib import Path

from o3d_picasso.io.formats import reading

CATEGORIES = "scannetv2-labels.combined.tsv"
STRUCTURE = ("wall", "floor")  # the classes whose instances neither benchmark scores

# By NYU40 id.
SCANNET20 = {
    **{1: "wall", 2: "floor", 3: "cabinet", 4: "bed", 5: "chair", 6: "sofa", 7: "table", 8: "door"},
    **{9: "window", 10: "bookshelf", 11: "picture", 12: "counter", 14: "desk", 16: "curtain"},
    **{24: "refrigerator", 28: "shower curtain", 33: "toilet", 34: "sink", 36: "bathtub"},
    39: "otherfurniture",
}

# By the `id` column of CATEGORIES, in the groups of Rozenberszki et al. (ECCV 2022), which go from
# the classes with the most labelled points to those with the fewest.
SCANNET200 = {
    "head": (
        1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 13, 14, 15, 16, 17, 18, 19, 21, 22, 23, 24, 26, 27, 28,
        29, 31, 32, 33, 34, 35, 36, 38, 40, 41, 42, 48, 51, 52, 55, 56, 57, 58, 62, 69, 70, 71,
        72, 74, 75, 78, 86, 89, 96, 97, 99, 110, 125, 128, 159, 161, 540, 1163, 1164, 1165, 1171,
    ),
    "common": (
        39, 44, 45, 46, 47, 49, 50, 54, 59, 63, 64, 65, 66, 67, 68, 73, 76, 77, 80, 82, 84, 87,
        90, 93, 95, 98, 101, 104, 105, 106, 107, 116, 120, 121, 122, 131, 132, 134, 136, 139, 140,
        141, 154, 156, 165, 177, 188, 191, 193, 213, 214, 250, 276, 283, 323, 342, 609, 748, 1156,
        1166, 1167, 1168, 1169, 1173, 1178, 1183, 1189, 1191,
    ),
    "tail": (
        79, 88, 100, 102, 103, 112, 115, 118, 130, 138, 145, 148, 155, 157, 163, 166, 168, 169,
        170, 180, 185, 195, 202, 208, 221, 229, 230, 232, 233, 242, 261, 264, 286, 300, 304, 312,
        325, 331, 356, 370, 392, 395, 399, 408, 417, 488, 562, 570, 572, 581, 776, 1170, 1172,
        1174, 1175, 1176, 1179, 1180, 1181, 1182, 1184, 1185, 1186, 1187, 1188, 1190,
    ),
}  # fmt: skip
MISSPELT = {"create": "crate"}  # in some copies of CATEGORIES


@cache
def _rows(table: Path) -> list[dict[str, str]]:
    with table.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def category_ids(table: Path, column: str) -> dict[str, int]:
    """The id in `column` of each name that ScanNet's annotators gave."""
    with reading(table):
        return {row["raw_category"]: int(row[column]) for row in _rows(table)}


def scannet200(table: Path) -> dict[int, str]:
    """Each class by its id, ascending. Its name is the first that the table lists for that id."""
    with reading(table):
        names = {int(row["id"]): row["category"] for row in reversed(_rows(table))}
        ids = sorted(number for group in SCANNET200.values() for number in group)
        return {number: MISSPELT.get(names[number], names[number]) for number in ids}
