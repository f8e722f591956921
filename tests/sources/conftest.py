import pytest


@pytest.fixture
def saved(tmp_path):
    def save(contents, name="data.csv"):
        path = tmp_path / name
        path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
        return path

    return save
