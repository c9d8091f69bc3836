import pathlib
import re
import runpy

import numpy as np

from lanewise import _roofline
from optional import require

MANUAL = pathlib.Path(__file__).parents[2] / "docs" / "tuning.md"


def test_the_manuals_examples_run(tmp_path, monkeypatch):
    require("matplotlib")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(_roofline, "_MEMORY_BYTES", 8 << 20)
    script = tmp_path / "example.py"
    script.write_text("\n".join(re.findall(r"```python\n(.*?)```", MANUAL.read_text(), re.DOTALL)))
    names = runpy.run_path(str(script))
    np.testing.assert_array_equal(names["x"].numpy(), 2)
    assert not names["out"].numpy().any()
    assert (tmp_path / "roofline.png").exists() and (tmp_path / "trace.json").exists()
