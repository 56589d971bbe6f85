import json

import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

from fslm.cli.forecast import forecast


def test_the_printed_errors_are_those_of_the_written_predictions(tmp_path):
    values = np.sin(np.arange(150) / 2) + np.random.default_rng(0).normal(0, 0.1, 150)
    pd.DataFrame({"t": range(150), "$Price$": values}).to_csv(tmp_path / "in.csv", index=False)
    app = typer.Typer()
    app.command()(forecast)
    arguments = [str(tmp_path / "in.csv"), "--column", "$price$", "--json", "-o", str(tmp_path)]
    printed = json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)
    table = pd.read_csv(tmp_path / "predictions.csv")
    np.testing.assert_allclose(table["observed"], values[120:])
    assert table["step"].tolist() == list(range(120, 150))
    errors = {
        name: np.sqrt(np.mean((table[name] - values[120:]) ** 2))
        for name in ("spectral", "persistence", "ar")
    }
    assert printed["rmse"] == pytest.approx(errors)
    assert (tmp_path / "forecast.png").read_bytes().startswith(b"\x89PNG")
