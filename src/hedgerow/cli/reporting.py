"""`--report`, for `fit` and `evaluate`."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import BadParameter, Option

from hedgerow.cli.summary import validation_sentence
from hedgerow.cli.terminal import counted, printable, progress_bar
from hedgerow.store.atomic import check_destination

if TYPE_CHECKING:
    import numpy as np

    from hedgerow.cli.summary import Fit
    from hedgerow.methods.base import TableClassifier
    from hedgerow.report.sample import RowSample
    from hedgerow.scoring.evaluation import Evaluation
    from hedgerow.table.reading import Labelled, Source


def _checked(path: Path | None) -> Path | None:
    if path is not None and path.suffix.lower() not in (".html", ".htm"):
        raise BadParameter("end the name in .html.")
    return path


ReportPath = Annotated[
    Path | None,
    Option(metavar="FILE.html", callback=_checked, help="Also write a page of scores, charts and checks."),
]


class ReportFile:
    """Gathers what the page needs while the command does its own work."""

    def __init__(
        self, path: Path, model_file: Path, sources: Sequence[Source], classes: np.ndarray, seed: int = 0
    ) -> None:
        from hedgerow.report.page.evidence import Evidence

        if path.resolve() == model_file.resolve():
            raise BadParameter("the report and the model need a name each.", param_hint="--report")
        check_destination(path, [model_file, *(own for source in sources for own in source.paths)])
        self._path, self._seed, self._evidence = path, seed, Evidence(classes, seed)
        self.on_fold = self._evidence.add

    def write_fit(self, fit: Fit, rows: Labelled, in_file: Sequence[str]) -> None:
        scored = validation_sentence(fit.validation)
        taken = {rows.target, *(rows.X.names or in_file)}
        with progress_bar("Reporting"):
            self._new_sample(fit.model).add(rows.X, rows.y)
            self._write(fit.model, rows.target, scored, [name for name in in_file if name not in taken])

    def sampling(self, model: TableClassifier, batches: Iterable[Any]) -> Iterator[Any]:
        sample = self._new_sample(model)
        for batch in batches:
            sample.add(batch.X, batch.y)
            self._target = batch.target
            yield batch

    def write_evaluation(self, model: TableClassifier, found: Evaluation) -> None:
        with progress_bar("Reporting"):
            self._evidence.outcomes.append(found.outcomes)
            self._evidence.shuffle(model, *self._sample.rows())
            self._write(model, self._target, f"Scores on the {counted(found.scores.rows, 'row')} given.", ())

    def _new_sample(self, model: TableClassifier) -> RowSample:
        from hedgerow.report.sample import RowSample

        self._sample = RowSample(model, self._seed)
        return self._sample

    def _write(self, model: TableClassifier, target: str, scored: str, dropped: Sequence[str]) -> None:
        from hedgerow.report.page.report import About, Report

        Report.of(model, self._sample, self._evidence, About(target, scored, dropped)).save(self._path)
        print(f"Wrote the report to {printable(self._path)}.", file=sys.stderr)
