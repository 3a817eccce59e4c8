"""Draw the README's chart from the times in docs/benchmarks/forest.md: python -m benchmarks.chart"""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parents[1] / "docs"
PEERS = {"oneDAL": ("#0072b2", "o"), "scikit-learn": ("#d55e00", "s"), "YDF": ("#009e73", "^")}
TASKS = "Fit", "Batch prediction"
_SECONDS = {"s": 1, "ms": 1e-3, "us": 1e-6}
_TICKS = 1, 3, 10, 30, 100, 300


def read_times(page: str) -> dict[tuple[str, str, str], float]:
    """Seconds by table, library and task, from the first Markdown table that has a row for each library."""
    text = page[page.index("| Table | Library |") :].partition("\n\n")[0]
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in text.splitlines())
    times = {}
    for row in rows:
        for task in TASKS:
            number, unit = row[header.index(task)].replace(",", "").split()
            times[row[0], row[1], task] = float(number) * _SECONDS[unit]
    return times


def draw(times: dict[tuple[str, str, str], float]) -> Figure:
    tables = list(dict.fromkeys(table for table, _, _ in times))
    figure = Figure((9, 1.3 + 0.3 * len(tables)), layout="constrained")
    for task, axes in zip(TASKS, figure.subplots(1, len(TASKS), sharex=True, sharey=True), strict=True):
        axes.axvline(1, color="black", label="Hedgerow")
        for peer, (colour, marker) in PEERS.items():
            ran = [table for table in tables if (table, peer, task) in times]
            ratios = [times[table, peer, task] / times[table, "Hedgerow", task] for table in ran]
            axes.scatter(ratios, list(map(tables.index, ran)), c=colour, marker=marker, label=peer, zorder=2)
        axes.set(title=task, xscale="log", xlabel="Times as long as Hedgerow", ylim=(len(tables) - 0.5, -0.5))
        axes.set_xticks(_TICKS, [f"{tick}x" for tick in _TICKS])
        axes.set_yticks(range(len(tables)), tables)
        axes.tick_params(which="both", length=0)
        axes.grid(color="#e6e9ed")
        axes.spines[:].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower right", ncols=4, frameon=False)
    return figure


if __name__ == "__main__":
    matplotlib.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "same file each time"}
    page = (DOCS / "benchmarks" / "forest.md").read_text(encoding="utf-8")
    draw(read_times(page)).savefig(DOCS / "speed.svg", metadata={"Date": None, "Creator": None})
