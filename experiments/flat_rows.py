"""Results as lists of flat dicts, which `pandas.DataFrame` and `csv.DictWriter` take."""

from collections.abc import Mapping, Sequence


def with_equal_keys(rows: Sequence[Mapping[str, object]], blank: object) -> list[dict[str, object]]:
    """Give all rows the same keys, with `blank` where a row has no value."""
    keys = dict.fromkeys(key for row in rows for key in row)
    return [{key: row.get(key, blank) for key in keys} for row in rows]
