"""A check's figures as a file for a spreadsheet."""

from pathlib import Path

from bvm_pymc.check.result import Washout
from bvm_pymc.display import Table
from bvm_pymc.posteriors.base import Gap
from bvm_pymc.support.files import write_whole

FORMAT_VERSION = 1


def write_table(path: Path, check: Washout, intervals: Table | None = None) -> Path:
    """Write a row for each parameter, and for each contrast among the intervals, as CSV."""
    # Apart from the printout, a column named tv could pass for the joint figure.
    marginal = [f"{gap.value}{end}" for gap in Gap for end in ("", "_error")]
    table = check.summary().rename(columns={name: f"marginal_{name}" for name in marginal})
    if intervals is not None:
        table = table.astype({"pulls": "Int64"}).join(intervals, how="right")
        table["ci_prob"] = intervals.attrs["ci_prob"]
    misfit = "; ".join(finding.summary for finding in check.misfit)
    table = Table(table.assign(misfit=misfit, scale=check.scale, format_version=FORMAT_VERSION))
    # Excel reads UTF-8 only after a byte order mark.
    return write_whole(path, lambda file: table.to_csv(file, encoding="utf-8-sig"))
