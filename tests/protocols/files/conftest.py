import pytest


@pytest.fixture
def write(tmp_path):
    """Save text as UTF-8, or bytes as they are, and return the path."""

    def save(content, name="file.txt"):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
