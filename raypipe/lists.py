"""Lists of paths in text, CSV or Parquet, with the other columns that they carry."""

import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import batched, islice, zip_longest
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from raypipe import storage
from raypipe.entries import is_image_name
from raypipe.errors import RunError, describe, printable
from raypipe.schemas.results import IMAGES

LIST_SUFFIXES = (".txt", ".lst", ".list", ".csv", ".tsv", ".parquet")
PATH_COLUMNS = (
    "path",
    "image",
    "file",
    "filename",
    "filepath",
    "file_path",
    "image_path",
    "file_name",
    "url",
)
MAX_HEADER_ROW = 20  # spreadsheets put titles above the header
CHUNK_ROWS = 500  # few enough that the rows die young, and cost the garbage collector nothing


class PathList(NamedTuple):
    locations: list[str]
    """Empty for a row without a path."""
    table: pa.Table
    """The `image` of each row, and the list's other columns."""


def read_list(location: str, path_column: str | None = None) -> PathList:
    """Relative paths start from the list's own folder. CSV cells stay text, so `007` stays `007`."""
    wanted = (path_column.strip().lower(),) if path_column else PATH_COLUMNS
    try:
        if location.lower().endswith(".parquet"):
            with storage.open_file(location) as file:
                table = pq.ParquetFile(file).read()
        else:
            text = io.TextIOWrapper(io.BytesIO(storage.read(location)), "utf-8-sig", newline="")
            table = _read_csv(text, wanted) if location.lower().endswith("sv") else _read_lines(text)
        index = 0 if table.num_columns == 1 else _path_index(table.column_names, wanted)
        if index is None:
            raise ValueError(_no_path_column(wanted))
        paths = [path.strip() if path else "" for path in table[index].cast(pa.large_string()).to_pylist()]
        if any("\0" in path for path in paths[:MAX_HEADER_ROW]):
            raise ValueError("it is not UTF-8 text; save it as UTF-8")
    except UnicodeDecodeError as error:
        raise RunError(f"cannot read the list {location}: it is not UTF-8 text; save it as UTF-8") from error
    except (ValueError, csv.Error, pa.ArrowException) as error:
        raise RunError(f"cannot read the list {location}: {describe(error)}") from error
    folder, others = location.rpartition("/")[0] or "/", table.remove_column(index)
    locations = [path and storage.absolute(path, folder) for path in paths]
    images = pa.array(locations if folder.isascii() else map(printable, locations), pa.string())
    return PathList(
        locations, pa.table([images, *others.columns], ["image", *free_names(others.column_names)])
    )


def _no_path_column(wanted: Sequence[str]) -> str:
    return f"it has no column named {' or '.join(wanted[:4])}; choose one with --path-column"


def _path_index(header: Sequence[str], wanted: Sequence[str]) -> int | None:
    names = [name.strip().lower() for name in header]
    return next((names.index(name) for name in wanted if name in names), None)


def _read_lines(lines: Iterable[str]) -> pa.Table:
    return pa.table(
        {"path": pa.array([line.strip().strip('"') for line in lines if line.strip()], pa.string())}
    )


def _read_csv(text: io.TextIOWrapper, wanted: Sequence[str]) -> pa.Table:
    """The header is the first row that names the path column, and its separator is the file's."""
    top = list(islice(text, MAX_HEADER_ROW))
    text.seek(0)
    for skipped, line in enumerate(top):
        for separator in ",;\t|":
            header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if _path_index(header, wanted) is not None:
                lines = islice(text, skipped + 1, None)
                return _tabulate(
                    header, csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
                )
    if top and is_image_name(top[0].strip().strip('"')) and not any(mark in top[0] for mark in ",;\t"):
        return _read_lines(text)
    raise ValueError(_no_path_column(wanted))


def _tabulate(header: list[str], rows: Iterator[list[str]]) -> pa.Table:
    chunks: list[list[pa.Array]] = [[] for _ in header]
    for chunk in batched(rows, CHUNK_ROWS, strict=False):
        filled = [row for row in chunk if "".join(row).strip()]
        for row in filled:
            if len(row) > len(header) and any(row[len(header) :]):
                raise ValueError(f"the row {row} has more cells than the header")
        for column, cells in zip(chunks, zip_longest(header, *filled), strict=False):
            column.append(pa.array([cell or None for cell in cells[1:]], pa.string()))
    columns = [
        (name.strip(), pa.chunked_array(column, pa.string()))
        for name, column in zip(header, chunks, strict=True)
    ]
    named = [(name, column) for name, column in columns if name or column.null_count < len(column)]
    return pa.table([column for _, column in named], [name for name, _ in named])


def free_names(names: Sequence[str], schema: pa.Schema = IMAGES) -> list[str]:
    """A name that the schema already has gets `list_` before it. Case does not count, as in SQL."""
    taken, free = set(schema.names), []
    for name in names:
        name = name or "unnamed"
        while name.lower() in taken:
            name = f"list_{name}"
        taken.add(name.lower())
        free.append(name)
    return free
