"""A fixed-point table as C source."""

import re
from pathlib import Path

from embedlab.vectors.quantising import Quantised

_START = """\
/* A value is its integer times {macro}_SCALE, which is 2 to the -{macro}_FRACTION_BITS. */
#ifndef {macro}_H
#define {macro}_H

#include <stdint.h>

#define {macro}_ROWS {rows}
#define {macro}_DIM {dim}
#define {macro}_FRACTION_BITS ({number.fraction_bits})
#define {macro}_SCALE {number.scale!r}

static const int{number.bits}_t {symbol}[{macro}_ROWS][{macro}_DIM] = {{
"""
_BETWEEN = """\
}};

/* UTF-8 */
static const char *const {symbol}_labels[{macro}_ROWS] = {{
"""


def identifier(name: str) -> str:
    """`name` in characters that are safe in C, in a file's name and in a metric's."""
    return re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")[:40] or "vectors"


def write_c_header(path: Path, table: Quantised) -> None:
    """The symbols are named after the file."""
    symbol = f"embedlab_{identifier(path.stem)}"
    rows, dim = table.integers.shape
    names = {"symbol": symbol, "macro": symbol.upper()}
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.write(_START.format(rows=rows, dim=dim, number=table.number, **names))
        file.writelines(f"  {{{','.join(map(str, row.tolist()))}}},\n" for row in table.integers)
        file.write(_BETWEEN.format(**names))
        file.writelines(f'  "{_escaped(label)}",\n' for label in table.original.labels)
        file.write("};\n\n#endif\n")


def _escaped(label: str) -> str:
    """Octal escapes end after three digits, unlike hex ones. `?` could start a trigraph."""
    unsafe = rb"[^A-Za-z0-9 _.,:()+-]"
    return re.sub(unsafe, lambda byte: b"\\%03o" % byte[0][0], label.encode()).decode()
