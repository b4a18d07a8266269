"""Reading a small text file line by line, and writing a file whole or not at all."""

import os
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from nfs_torch.files import replacing

FilePath = str | os.PathLike[str]

MAX_BYTES = 8 * 2**20


def numbered_lines(path: FilePath, encoding: str, comments: str) -> list[tuple[int, str]]:
    """The lines that say something, with single spaces, each with its number in an editor."""
    if Path(path).stat().st_size > MAX_BYTES:
        raise ValueError(f"{path} is larger than {MAX_BYTES // 2**20} MiB, the limit for rules")
    try:
        text = unicodedata.normalize("NFC", Path(path).read_text(encoding))
    except UnicodeError:
        raise ValueError(f"{path} is not {encoding} text; save it as UTF-8") from None
    if "\0" in text:
        raise ValueError(f"{path} holds NUL characters; save it as UTF-8")
    lines = (" ".join(line.split()) for line in text.removeprefix("\ufeff").split("\n"))
    return [(k, line) for k, line in enumerate(lines, 1) if line and line[0] not in comments]


@contextmanager
def located(path: FilePath, line: int | None = None) -> Iterator[None]:
    """Put the file and the line in front of a ``ValueError``'s message."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}{f', line {line}' if line else ''}: {error}") from None


def numbers(text: str) -> tuple[float, ...]:
    """Numbers apart from each other by spaces, or by commas and spaces."""
    found = []
    for word in text.replace(", ", " ").replace("\N{MINUS SIGN}", "-").split():
        try:
            found.append(float(word))
        except ValueError:
            hint = "; decimals take a point" * ("," in word)
            raise ValueError(f"{word[:40]!r} is not a number{hint}") from None
    return tuple(found)


def write_whole(path: FilePath, content: bytes) -> None:
    """Replace a file only once all of the new one is written."""
    with replacing(path) as draft:
        draft.write_bytes(content)
