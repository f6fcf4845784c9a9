"""The Python API under IPython, where Beam and TensorFlow behave differently."""

import numpy as np

from tests import logs

CELL = """
import beamctr, numpy, pandas
rows = pandas.DataFrame({{"item": ["a", "b"] * 200, "clicked": [1, 0, 1, 0, 1, 0, 0, 1] * 50}})
model = beamctr.fit(rows, label="clicked", progress=False)
numpy.save({scores!r}, model.predict(rows.head(2)))
"""


def test_fit_works_and_is_quiet_under_ipython(tmp_path):
    scores = str(tmp_path / "scores.npy")
    shell = "-m", "IPython", "--quick", f"--ipython-dir={tmp_path}"
    done = logs.run(*shell, "-c", CELL.format(scores=scores))
    assert (done.returncode, done.stdout) == (0, ""), done.stdout + done.stderr
    clicked, passed_over = np.load(scores)
    assert clicked > passed_over
