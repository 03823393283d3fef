import pytest

import bvm_pymc as bvm


@pytest.fixture
def read(tmp_path):
    def read(content, name="log.csv", **settings):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return bvm.read_log(path, **{"reward": "y", "arm": "arm", **settings})

    return read
