"""The verdict's sentences, from differences whose significance is given."""

import numpy as np
import pytest

import climate_vit as cv
from climate_vit.verify.report.leads import unreliable_intervals
from climate_vit.verify.report.verdicts import against_baselines
from tests.atmosphere import atmosphere, forecast_of

# The error against a baseline's 100, and half the width of the difference's interval.
LEADS = {"B": (80, 1), "b": (99, 5), "W": (120, 1), "w": (100.8, 5), "?": (80, 1), "!": (120, 1)}


@pytest.fixture(scope="module")
def daily():
    truth = atmosphere(("msl", "t2m"), (np.arange(2.0), np.arange(3.0)), times=12, freq="24h")
    return cv.evaluate(forecast_of(truth, slice(0, 4), 6, error=1.0), truth, metrics=[])


def verdict_on(scores, pattern):
    """A letter for each day: better or worse, in capitals if significant; ? and ! are untested."""
    scores = scores.copy(deep=True)
    errors, halves = np.transpose([LEADS[letter] for letter in pattern])
    scores.rmse_mean[0], scores.rmse_mean[1] = errors, 100
    scores.rmse_pair_low[0, 1] = errors - 100 - halves
    scores.rmse_pair_high[0, 1] = errors - 100 + halves
    scores.reliable_interval[:] = [letter.isalpha() for letter in pattern]
    return against_baselines(scores)[0]


@pytest.mark.parametrize(
    ("pattern", "sentence"),
    [
        ("BBBBbw", "Better than the best baseline up to 4 days; no better after that."),
        ("BBBBBB", "Better than the best baseline at every lead."),
        ("wwwwww", "No better than the best baseline at any lead."),
        ("bbbbbb", "Not clearly better than the best baseline at any lead."),
        (
            "WBBBww",
            "Worse than the best baseline at 24 h; better up to 4 days; no better after that.",
        ),
        (
            "BBwBWw",
            "Better than the best baseline up to 2 days; after that, "
            "no better at 2 leads, better at 1 lead, worse at 1 lead.",
        ),
        (
            "??????",
            "Seems better than the best baseline at every lead (too few starts to be sure).",
        ),
        (
            "BBB?!!",
            "Better than the best baseline up to 4 days; seems worse after that "
            "(too few starts to be sure at 96-144 h).",
        ),
    ],
)
def test_the_opening_sentence_claims_only_what_was_shown(daily, pattern, sentence):
    assert verdict_on(daily, pattern).summary == sentence


def test_a_loss_that_may_be_chance_neither_leads_nor_counts(daily):
    verdict = verdict_on(daily, "BBBBBw")
    assert verdict.findings == [
        "Beats every baseline at 24-120 h, by 20 % (significant).",
        "Loses to persistence at 144 h, by 0.8 % (not significant).",
    ]
    assert not verdict.loses
    verdict = verdict_on(daily, "BBBBwW")
    assert verdict.findings[0].endswith("(significant at 144 h; not significant at 120 h).")
    assert verdict.loses


def test_channels_that_differ_in_their_unreliable_leads_are_named_apart(daily):
    scores = daily.copy(deep=True)
    scores.reliable_interval[:] = [[1, 1, 1, 1, 0, 0], [1, 0, 1, 1, 1, 1]]
    assert "intervals of msl at 120-144 h; of t2m at 48 h: they" in unreliable_intervals(scores)
    scores.reliable_interval[:] = True
    assert unreliable_intervals(scores) == ""
