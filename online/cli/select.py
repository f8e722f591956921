"""`online select`."""

from collections.abc import Iterator
from threading import Event
from typing import TYPE_CHECKING, Annotated

import typer

from online.cli.flags import ColumnFlags, SpellingFlags, names_in, option, with_groups
from online.cli.wording import figure, printable
from online.tracking.report.words import counted

if TYPE_CHECKING:
    from online.selection import Candidate, Ranking, Selection


@with_groups
def select(
    *,
    file: Annotated[str, typer.Argument(metavar="FILE", help="Any file that `online run` reads, or -.")],
    target: Annotated[str | None, option("COL", "The column to predict.")] = None,
    features: Annotated[
        list[str] | None, option("A,B", "Choose among only these columns, or none with ''.")
    ] = None,
    exclude: Annotated[list[str] | None, option("A,B", "Leave these columns out.")] = None,
    categorical: Annotated[
        list[str] | None, option("A,B", "Features whose numbers are really categories.")
    ] = None,
    time: Annotated[list[str] | None, option("COL[,COL]", "The time, which is not a feature.")] = None,
    candidate: Annotated[
        list[str] | None, option("A,B", "A feature set to rank. Repeatable. By default, all subsets.")
    ] = None,
    lags: Annotated[
        int | None, option("N", "Try 0 to N earlier targets. By default 8 with no features, else 0.")
    ] = None,
    alpha: Annotated[list[str] | None, option("A,B", "The powers of the loss. By default 1,1.5,2.")] = None,
    top: Annotated[int, typer.Option(metavar="N", min=1, help="The candidates to show.")] = 10,
    json: Annotated[bool, typer.Option("--json", help="Print every alpha's ranking as JSON.")] = False,
    spelling: SpellingFlags,
) -> None:
    """Rank feature sets and lag orders by loss complexity, and values of alpha by code length.

    \b
      online select sales.csv --target amount --lags 7
      online select sales.csv --target amount --candidate price --candidate price,weekday --alpha 1
    """
    from online.cli.console import say
    from online.cli.summary import input_lines
    from online.selection import Selector
    from online.sources.files.options import find
    from online.sources.files.source import FileSource
    from online.tracking.settings import FleetSettings, validated

    alphas = [validated(FleetSettings, {"alpha": text}).alpha for text in names_in(alpha) or (1, 1.5, 2)]
    settings = validated(FleetSettings, {"categorical": names_in(categorical)})
    if candidate and features is None:  # they may name a column that is left out by default
        features, exclude = candidate, None
    roles = ColumnFlags(target=target, features=features, exclude=exclude, time=time).roles(settings)
    source, selector = FileSource(file, roles, spelling.spelling()), None
    for batch in filter(len, source.batches(None, Event())):
        if selector is None:  # the user's names are matched to the file's columns
            columns = [] if batch.features is None else batch.features.columns
            sets = [
                [find(name, columns, "--candidate") for name in names_in([one])] for one in candidate or ()
            ]
            categories = [find(name, columns, "--categorical") for name in roles.categorical]
            selector = Selector(alphas, lags, sets or None, categories)
        selector.observe_many(batch.features, batch.target)
    for line in input_lines(source.describe()):
        say(line)
    selection = (selector or Selector()).rank(top)
    lines = [selection.model_dump_json()] if json else map(printable, _in_words(selection))
    print(*lines, sep="\n")


def _name(candidate: "Candidate") -> str:
    lags = [counted(candidate.lags, "lag")] if candidate.lags else []
    return ", ".join([*map(str, candidate.features), *lags]) or "a constant"


def _difference(candidate: "Candidate", best: "Candidate") -> str:
    added = [str(name) for name in candidate.features if name not in best.features]
    dropped = [str(name) for name in best.features if name not in candidate.features]
    if len(dropped) > max(len(candidate.features), 2):
        return f"only {_name(candidate)}"
    changes = [
        f"{word} {', '.join(names)}" for word, names in (("with", added), ("without", dropped)) if names
    ]
    if candidate.lags != best.lags:
        changes.append(f"{counted(candidate.lags, 'lag')}, not {best.lags}")
    return "; ".join(changes) or "the same"


def _in_words(selection: "Selection") -> Iterator[str]:
    best = selection.best
    skipped = f", {selection.skipped:,} skipped" if selection.skipped else ""
    yield f"Best: {_name(best)}, at alpha = {best.alpha:g}. From {counted(selection.events, 'event')}{skipped}."
    yield ""
    yield from _table(next(ranking for ranking in selection.rankings if ranking.alpha == best.alpha))
    if len(selection.rankings) > 1:
        yield ""
        yield "alpha   extra code length (nats)   its best model, against the best"
        for winner in (ranking.candidates[0] for ranking in selection.rankings):
            yield f"{winner.alpha:<5g}{winner.code_length - best.code_length:>27,.1f}   {_difference(winner, best)}"
    if approximate := [f"{ranking.alpha:g}" for ranking in selection.rankings if not ranking.exact]:
        yield f"At alpha = {', '.join(approximate)} the losses are streaming approximations."


def _table(ranking: "Ranking") -> Iterator[str]:
    best = ranking.candidates[0]
    least = best.loss_complexity
    yield f"Loss complexity {figure(least)}. Each column shows the distance from its own best; lower is better."
    yield f"{'complexity':>12}{'AIC':>12}{'BIC':>12}{'k':>5}   model, against the best"
    others = {
        _name(pick): pick for pick in (ranking.by_bic, ranking.by_aic) if pick not in ranking.candidates
    }
    for candidate in (*ranking.candidates, *others.values()):
        gap = figure(candidate.loss_complexity - least)
        aic, bic = candidate.aic - ranking.by_aic.aic, candidate.bic - ranking.by_bic.bic
        model = "the best" if candidate is best else _difference(candidate, best)
        yield f"{gap:>12}{aic:>12,.1f}{bic:>12,.1f}{candidate.parameters:>5}   {model}"
    if not ranking.exhaustive:
        yield "There were too many subsets to score each one, so the search was local."
