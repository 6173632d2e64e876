"""Small files with the traits that bug reports against other readers describe."""

import json
from pathlib import Path

import numpy as np
import pytest

from o3d_picasso import InputError, read_scan

FOLDER = Path(__file__).with_name("hard_files")
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


@pytest.mark.parametrize("name", [n for n in EXPECTED if "predict_is_quick" not in EXPECTED[n]])
def test_a_hard_file_is_read_right_or_refused(name):
    expected = EXPECTED[name]
    if expected.get("must_refuse"):
        with pytest.raises(InputError, match=name):
            read_scan(FOLDER / name)
        return
    scan = read_scan(FOLDER / name)
    found = {
        "points": lambda: scan.points,
        "colors": lambda: (scan.colors * 255).round(),
        "labels": lambda: scan.labels,
        "instances": lambda: scan.instances,
        "faces": lambda: len(scan.faces),
        "unit": lambda: scan.unit,
        "area": lambda: np.linalg.norm(scan.area_vectors(), axis=1).sum(),
    }
    for key in expected.keys() - {"trait", "may_refuse"}:
        wanted = np.array(expected[key], float)
        np.testing.assert_allclose(found[key](), wanted, rtol=0, atol=1e-4, err_msg=key)
