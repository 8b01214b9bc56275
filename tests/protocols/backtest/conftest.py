import pytest

from sapflow_protocols.formats.tables import delimited, typed


@pytest.fixture(params=["whole", "in blocks"])
def blocked(request, monkeypatch):
    if request.param != "whole":
        monkeypatch.setattr(delimited, "BLOCK_BYTES", 1500)
        monkeypatch.setattr(typed, "BLOCK_ROWS", 37)
