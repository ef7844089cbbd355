"""The steps of ``xmsa demo``."""

from pathlib import Path

import xmsa

from .._messages import say
from .._results.summary import Summary, Table
from .reading.reader import read
from .reading.settings import Reading
from .report.sections import labelled

TABLE = Path(__file__).with_name("state_crime.csv")
STEPS = (
    "cluster --label state --drop white --variables",
    "cluster --label state --drop white --method ward -k 4",
    "rank --label state --columns violent,murder,hs_grad,poverty --smaller-is-better "
    "violent,murder,poverty -n 1",
    "regress --label state --target murder --columns hs_grad,poverty,single,urban",
)


def introduction() -> str:
    data = read(TABLE, Reading(drop=("white",)))
    scores = dict(zip(data.columns, xmsa.zscore(data.values)[:5].T, strict=True))
    parts: list[str | Table] = [
        say(
            "Public domain: US Census Bureau figures, as compiled in the statecrime data set of statsmodels."
        ),
        say("Crimes (violent, murder) are per 100,000 people. The other columns are percentages."),
        Table(
            say("Standardised: the z-scores of the first 5 of {n} rows", n=data.n),
            labelled(data.labels[:5], scores),
        ),
    ]
    return Summary(say("Crime, schooling and poverty in the US states, 2009"), parts)
