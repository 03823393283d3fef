"""Open a text file, whatever its compression and encoding."""

import codecs
import io
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import chardet
import pyarrow as pa

from bvm_pymc.errors import LogError
from bvm_pymc.support.wording import argument

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_SAMPLE_BYTES = 2**20
# A sample that is all ASCII says nothing of the rest. Arrow skips a UTF-8 mark by itself.
_READ_AS = {"ascii": "utf-8", "utf-8-sig": "utf-8"}


def name_the_encoding() -> str:
    return f"Name its encoding, as in {argument('encoding', 'cp1252')}, or save it as UTF-8."


class TextFile(NamedTuple):
    path: Path
    encoding: str

    @classmethod
    def at(cls, path: Path, encoding: str | None) -> "TextFile":
        if encoding is None:
            with _stream(path) as stream:
                encoding = chardet.detect(
                    stream.read(_SAMPLE_BYTES),
                    max_bytes=_SAMPLE_BYTES,
                    include_encodings=_ENCODINGS,
                    no_match_encoding=None,
                )["encoding"]
        if encoding is None:
            raise LogError(
                "It does not look like text. Give it the extension of its format, such as .xlsx, "
                f".parquet or .csv.gz. Is it text after all? {name_the_encoding()}"
            )
        try:
            "a".encode(encoding)
        except LookupError as error:
            raise LogError(f"There is no encoding {encoding!r}. {name_the_encoding()}") from error
        name = codecs.lookup(encoding).name
        return cls(path, _READ_AS.get(name, name))

    def stream(self) -> Any:
        """Open the decompressed bytes."""
        return _stream(self.path)

    def lines(self) -> TextIO:
        """Open the text, without any byte-order mark."""
        encoding = "utf-8-sig" if self.encoding == "utf-8" else self.encoding
        return io.TextIOWrapper(self.stream(), encoding, newline="")


def _stream(path: Path) -> Any:
    return pa.input_stream(path, compression=COMPRESSIONS.get(path.suffix.lower()))
