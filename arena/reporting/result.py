"""What `report` returns."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class ReportResult:
    """`pandas.DataFrame` takes each list of rows. A figure that is not known is NaN.

    Attributes:
        out: The folder with the report's files.
        runs: How many runs are in it.
        rows: For each task and algorithm: `seeds`, `steps`, the `measure` with its `mean` and 95%
            interval from `low` to `high`, and the mean `score` that is ranked.
        seed_rows: For each run: `seed`, `steps`, `seconds`, the `measure`'s `value`, and `score`.
        overall: For each ranked algorithm, the best first: `interquartile_mean`, `low`, `high`.
        improvement: The `probability` that a run of `algorithm` beats one of `against`.
        table: The table by task as the command prints it, with its headings first.
        warnings: All that is left out, or may not be like the rest.
    """

    out: Path
    runs: int
    rows: list[dict[str, Any]] = field(repr=False)
    seed_rows: list[dict[str, Any]] = field(repr=False)
    overall: list[dict[str, Any]] = field(repr=False)
    improvement: list[dict[str, Any]] = field(repr=False)
    table: list[list[str]] = field(repr=False)
    warnings: list[str]

    @property
    def page(self) -> Path:
        """The HTML page, which needs no other file."""
        return self.out / "report.html"

    def to_dict(self) -> dict[str, Any]:
        """What `dicegym report --json` prints."""
        return {
            "page": str(self.page),
            "runs": self.runs,
            "table": self.table,
            "warnings": self.warnings,
        }
