"""Least squares beside the fits that shrink it, by their errors on unseen rows."""

from collections.abc import Iterator
from typing import Any

from ..._messages import say
from .. import settings
from ..dataset import Dataset
from .fitting import Accuracy, Fitted, fitted, refitted
from .regression import regression, title_of
from .sections import Formats, Section, blanked
from .wording import sentences, significant, three_decimals

_RIVALS = ("ridge", "pcr", "pls")
# A smaller gain is within what another split of the rows would change.
_CLEAR_GAIN = 0.05


def _table(section: Section, fits: list[Fitted]) -> None:
    columns: dict[str, Any] = {say("Fit"): [title_of(fit) for fit in fits]}
    formats: Formats = {}
    sources = {
        say("Held-out"): [fit.tested for fit in fits],
        say("Cross-validated"): [fit.validated for fit in fits],
    }
    for source, found in sources.items():
        if any(found):
            error, r2 = say("{source} error", source=source), say("{source} R²", source=source)
            columns[error] = [each and each.rmse for each in found]
            columns[r2] = blanked([each.r2 if each else float("nan") for each in found])
            formats |= {error: significant, r2: three_decimals}
    section.table(
        say("The root mean square error and R² of each fit, on rows that it has not seen"), columns, formats
    )


def regressions(data: Dataset, asked: settings.Regression) -> Iterator[Section]:
    """The fit that was asked for; or least squares, the comparison, and a rival that is clearly better."""
    first = fitted(data, asked)
    is_saturated = asked.method is None and not first.model.df_resid
    rivals = [refitted(data, asked, method) for method in (_RIVALS if asked.method is None else ())]
    judged: list[tuple[Fitted, Accuracy]] = [
        (fit, accuracy) for fit in (first, *rivals) if fit and (accuracy := fit.tested or fit.validated)
    ]
    if is_saturated and (steadier := [fit for fit in rivals if fit]):
        judged = [pair for pair in judged if pair[0] is not first]
        first = min(judged, key=lambda pair: pair[1].rmse)[0] if judged else steadier[0]
        section = regression(first)
        section.text("There are too few rows for least squares, so this steadier fit takes its place.")
        if judged:
            _table(section, [fit for fit, _ in judged])
        yield section
        return
    yield regression(first)
    if len(judged) < 2 or judged[0][0] is not first:
        return
    best, least = min(judged, key=lambda pair: pair[1].rmse)
    baseline = judged[0][1].rmse
    section = Section(say("Comparison of fits"))
    section.remark(
        "The other fits shrink the coefficients, which can help when the predictors are many or move "
        "together. All are judged on the same rows."
    )
    # An exact fit leaves only rounding to compare.
    is_clear = least.rmse < (1 - _CLEAR_GAIN) * baseline and judged[0][1].r2 < 1 - 1e-9
    values = {"name": title_of(best), "least": significant(least.rmse), "baseline": significant(baseline)}
    if is_clear:
        template = "{name} predicts best, with an error of {least} against {baseline} for least squares."
    else:
        template = "No other fit has an error more than 5% below the {baseline} of least squares."
    section.finding = section.text(template, **values)
    if least.r2 <= 0:
        section.finding = sentences(
            section.finding, section.text("None does better than the mean of those rows.")
        )
    _table(section, [fit for fit, _ in judged])
    yield section
    if is_clear:
        yield regression(best)
