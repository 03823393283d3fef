import pytest

import bvm_pymc as bvm
from bvm_pymc.logs import delimited, parts
from bvm_pymc.support import spool


@pytest.fixture
def shrink(monkeypatch):
    """Return a function that makes a small log take the way of a huge one."""

    def shrink(rows=2, block=16):
        monkeypatch.setattr(parts, "PART_ROWS", rows)
        monkeypatch.setattr(delimited, "BLOCK_BYTES", block)
        monkeypatch.setattr(spool, "MEMORY_BYTES", 8)

    return shrink


@pytest.fixture(params=["whole", "in parts"])
def read(request, tmp_path, shrink):
    def read(content, name="log.csv", **settings):
        if request.param == "in parts":
            shrink(rows=max(2, len(content) // 100), block=max(16, len(content) // 10))
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return bvm.read_log(path, **{"reward": "y", "arm": "arm", **settings})

    return read
