"""The verdict, as a notebook shows it."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

from online import Monitor

rng = np.random.default_rng(0)
X = pd.DataFrame({"<img src=x>&amp;": rng.normal(size=3000)})
TRUTH, NOISE, LATER = 2 * X.to_numpy()[:, 0], rng.normal(size=3000), np.arange(3000) >= 2000


def shown(monitor):
    return ElementTree.fromstring(monitor._repr_html_())


@pytest.mark.parametrize(
    ("rows", "y", "prediction", "headline"),
    [
        (0, TRUTH, None, "There is no usable data yet."),
        (50, TRUTH + NOISE, None, "It is too early to say."),
        (3000, TRUTH, None, "A linear model reproduces the target exactly."),
        (3000, TRUTH + NOISE, None, "All is well: no fixed linear model would have done much better."),
        (3000, TRUTH + NOISE, TRUTH, "All is well: no linear correction would have done much better."),
        (3000, TRUTH + NOISE + LATER, TRUTH, "The model's recent loss is partly avoidable."),
        (2400, TRUTH + NOISE + 3 * LATER, None, "The stream has changed."),
        (2400, TRUTH + NOISE * (1 + 2 * LATER), TRUTH, "The errors have grown."),
    ],
)
def test_the_headline(rows, y, prediction, headline):
    monitor = Monitor()
    monitor.observe_many(X[:rows], y[:rows], None if prediction is None else prediction[:rows])
    assert shown(monitor).find("p/strong").text == headline
    assert shown(monitor).find("table/tr/td").text == f"{rows:,}"


def test_a_feature_name_stays_text():
    monitor = Monitor()
    monitor.observe_many(X, TRUTH + NOISE + LATER * TRUTH, TRUTH)
    assert X.columns[0] in shown(monitor).find("ul/li").text
    assert shown(monitor).find(".//img") is None


def test_the_sums_do_not_contradict_a_firing_alert():
    monitor = Monitor()
    monitor.observe_many(X, TRUTH + NOISE + (np.arange(3000) >= 2850), TRUTH)
    assert monitor.report().firing == ["excess_loss"]
    assert "react slowly" in monitor._repr_html_()
