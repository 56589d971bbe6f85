"""`make test-conda`: builds envs/cpu.yaml, which downloads about a gigabyte."""

import json
import shutil

import pytest

from tests.studies import TINY, TINY_NETWORKS, Folder

pytestmark = [pytest.mark.conda, pytest.mark.skipif(not shutil.which("conda"), reason="no conda")]


def test_jobs_run_in_the_cpu_environment(tmp_path):
    config = {**TINY, "learners": {**TINY_NETWORKS, "spectral": {"refine": False}}}
    conda, local = Folder(tmp_path / "conda", config), Folder(tmp_path / "local", config)
    conda.snakemake("--sdm", "conda")
    local.snakemake()
    versions = [
        json.loads(folder.stored("kl").read_text())["provenance"]["versions"]
        for folder in (conda, local)
    ]
    assert versions[0]["python"].startswith("3.12.")
    assert versions[0] != versions[1]
    for ours, theirs in zip(conda.rows(), local.rows(), strict=True):
        assert ours["kl_path"] == theirs["kl_path"]
        assert float(ours["kl"]) == pytest.approx(float(theirs["kl"]), rel=1e-3)
