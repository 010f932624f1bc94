"""A record's field `checksum` is a hash of the others, so that a changed value is noticed."""

import hashlib
import json
import re
from typing import Any

# Format 2 has the checksum of the text in a last line, with a space for 0 and a tab for 1.
IN_WHITE_SPACE = re.compile(rb"\n([ \t]{64})\n")


def dump_with_checksum(record: Any, indent: int | None = None) -> bytes:
    fields = json.loads(json.dumps(record, default=vars))
    return json.dumps(fields | {"checksum": _checksum(fields)}, indent=indent).encode()


def load_checked(content: bytes) -> Any:
    """The fields but `checksum`. Raises ValueError for a damaged record."""
    return read_record(content)[0]


def read_record(content: bytes) -> tuple[Any, bool]:
    """Also whether it had a checksum. One of format 1 has none."""
    fields, stated, found = json.loads(content), None, None
    if "checksum" in fields:
        stated, found = fields.pop("checksum"), _checksum(fields)
    elif line := IN_WHITE_SPACE.fullmatch(content[-66:]):
        bits = line[1].translate(bytes.maketrans(b" \t", b"01"))
        stated, found = f"{int(bits, 2):016x}", _hash(content[:-66])
    if stated != found:
        raise ValueError("The record does not match its checksum.")
    return fields, found is not None


def _checksum(fields: Any) -> str:
    return _hash(json.dumps(fields).encode())


def _hash(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:16]
