import pytest

from tests.manual.reader import ROOT, Reader


@pytest.mark.parametrize("name", ["kafka.md", "standby.md"])
def test_a_reader_can_follow(name, kafka, topics, monkeypatch, tmp_path):
    page = tmp_path / name
    text = (ROOT / "docs" / "guides" / name).read_text()
    page.write_text(
        text.replace("--kafka 127.0.0.1:9092", f"--kafka {kafka.address} --topic {topics.prefix}")
    )
    assert Reader(monkeypatch, tmp_path).follow(page) >= 2
