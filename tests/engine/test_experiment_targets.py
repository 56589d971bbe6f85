import numpy as np


def test_an_experiment_is_a_target_that_keeps_its_trials_in_the_store(study):
    assert "experiments.wind.path" in study.snakemake("wind", ok=False).text
    values = np.sin(np.arange(300) / 3) + np.random.default_rng(0).normal(0, 0.1, 300)
    (study.path / "wind.csv").write_text("speed\n" + "\n".join(map(str, values)))
    study.change(experiments={"wind": {"path": "wind.csv", "column": "speed", "horizons": [1, 3]}})
    assert study.will_make() == (0, 0, 0, 0, 0)
    assert "results/experiments/wind" in study.snakemake("wind").text
    trials, table = (
        study.files("store/experiments"),
        study.path / "results/experiments/wind/table.csv",
    )
    assert len(trials) == 2
    assert table.with_name("figure.pdf").exists()
    assert "Nothing to be done" in study.snakemake("wind").text
    assert study.fslm("gc").stdout == ""

    whole = table.read_text()
    study.change(experiments={"wind": {"horizons": [1]}})
    study.snakemake("wind")
    assert study.files("store/experiments") == trials
    assert len(table.read_text()) < len(whole)
