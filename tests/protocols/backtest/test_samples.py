"""The tables beside the data sets, each against its clean twin."""

import json
import sys

import pytest

from sapflow_protocols.cli.main import main
from tests.protocols.backtest.tables import probabilities


def test_each_sample_gives_its_twins_scores_or_is_refused(samples, tmp_path, monkeypatch):
    def scores(name, flags):
        line = ["sapflow", "backtest", str(samples / "rows" / name), *flags, "--out", str(tmp_path / "s.csv")]
        monkeypatch.setattr(sys, "argv", line)
        with pytest.raises(SystemExit) as stop:
            main()
        assert stop.value.code in (0, 2), name
        return None if stop.value.code else probabilities(tmp_path / "s.csv").tolist()

    for case in json.loads((samples / "rows" / "cases.json").read_text()):
        found = scores(case["file"], case["args"])
        assert (found is None) == case["right"].startswith("refused"), case["file"]
        if case["same_as"]:
            assert found == scores(case["same_as"], case.get("same_as_args", case["args"])), case["file"]
