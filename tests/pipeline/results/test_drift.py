"""What the summary of `score` says of a batch as a whole."""

import json
import shutil

import numpy as np
import pandas as pd
import pytest
from printed import output, squeezed

import outsift

QUIET = {"shifted": [], "gaps": [], "cause": None}


def trips(rows, seed):
    random = np.random.default_rng(seed)
    miles = random.lognormal(2, 0.7, rows)
    table = pd.DataFrame({"miles": miles, "riders": random.integers(1, 5, rows)})
    table["fare"] = 3 * miles * random.normal(1, 0.02, rows)
    table["minutes"] = 2 * miles * random.normal(1, 0.05, rows)
    table["tip"] = np.where(random.random(rows) < 0.1, np.nan, random.exponential(2, rows))
    return table


@pytest.fixture(scope="module")
def reference():
    return outsift.detect(trips(5000, 0))


@pytest.mark.parametrize("rows", [1, 12, 300, 20_000])
def test_an_ordinary_batch_is_quiet(reference, rows):
    assert outsift.score(reference, trips(rows, rows)).summary["drift"] == QUIET


def test_kilometres_for_miles_are_named_and_fail_the_check(reference, tmp_path):
    trips(2000, 1).assign(miles=lambda t: t["miles"] * 1.609).to_csv(
        tmp_path / "km.csv", index=False
    )
    command = ["score", reference.store.url, tmp_path / "km.csv", "-o", tmp_path / "run"]
    text = squeezed(*command, "--fail-above", 0.05, code=3)
    assert "miles has shifted: its median is" in text and "miles explains" in text
    drift = json.loads(output(*command, "--json", "--fail-above", 0.05, code=3))["drift"]
    (shift,) = drift["shifted"]
    assert shift["median"] / shift["reference_median"] == pytest.approx(1.609, rel=0.07)
    assert drift["cause"]["column"] == "miles" and not drift["gaps"]


def test_new_gaps_are_named(reference):
    batch = trips(1000, 2)
    batch.loc[:299, "fare"] = np.nan
    drift = outsift.score(reference, batch).summary["drift"]
    assert drift == {**QUIET, "gaps": [{"column": "fare", "reference": 0, "new": 0.3}]}


def test_a_column_that_moves_on_is_the_cause_even_once_the_reference_is_gone(tmp_path):
    old = outsift.detect(trips(3000, 3).assign(day=np.arange(3000) // 100), tmp_path / "old")
    outsift.score(old, trips(200, 4).assign(day=150), tmp_path / "new")
    shutil.rmtree(tmp_path / "old")
    text = squeezed("show", tmp_path / "new")
    assert "100% of its values lie outside" in text
    assert "day explains" in text and "--exclude day" in text


def test_a_batch_from_one_segment_is_held_against_that_segment():
    def shop(name, size, seed):
        return trips(600, seed)[["miles", "riders"]].mul([size, 1]).assign(shop=name)

    old = outsift.detect(pd.concat([shop("A", 1, 5), shop("B", 30, 6)]), by="shop")
    assert outsift.score(old, shop("B", 30, 7)).summary["drift"] == QUIET
    new = outsift.score(old, pd.concat([shop("A", 30, 8), shop("Z", 1, 9)]))
    assert [shift["column"] for shift in new.summary["drift"]["shifted"]] == ["miles"]
    assert "unknown to the reference run, or too small (shop=Z)" in squeezed("show", new.store.url)


def test_a_column_that_swings_from_day_to_day_is_allowed_to():
    def days(levels, seed):
        wind = np.repeat(levels, 200) + np.random.default_rng(seed).normal(size=200 * len(levels))
        return trips(len(wind), seed)[["miles"]].assign(wind=wind)

    old = outsift.detect(days(np.random.default_rng(0).normal(0, 0.6, 30), 10))
    new = outsift.score(old, days([1.0], 11).assign(miles=lambda t: t["miles"] * 1.609))
    assert [shift["column"] for shift in new.summary["drift"]["shifted"]] == ["miles"]


def changes(old, new):
    drift = outsift.score(outsift.detect(old), new).summary["drift"]
    return {shift["column"]: shift["change"] for shift in drift["shifted"]}


def test_a_shift_that_is_certain_but_slight_is_quiet():
    def delays(seed):
        random = np.random.default_rng(seed)
        late = random.exponential(40, 3000) * (random.random(3000) < 0.3)
        return pd.DataFrame({"delay": (random.normal(-3, 3, 3000) + late).round()})

    assert not changes(delays(0), delays(1) - 2)
    assert list(changes(delays(0), delays(1) + 30)) == ["delay"]


def test_each_change_is_put_in_words_that_suit_it():
    old, new = trips(3000, 0).assign(month=4), trips(3000, 1)
    found = changes(old, new.assign(month=5, miles=7.5, fare=new["fare"] * 100))
    assert found["month"] == "its median is 5, against 4 in the reference"
    assert found["miles"].startswith("most values are 7.5, against 2.")
    assert found["fare"].endswith(" times)")


@pytest.mark.parametrize(("spread", "rows"), [(0.8, 120), (1.2, 300), (3, 3000)])
def test_another_unit_is_named_however_wide_the_spread(spread, rows):
    def distances(count, seed):
        random = np.random.default_rng(seed)
        return pd.DataFrame({"miles": random.lognormal(1, spread, count)})

    old = outsift.detect(distances(10_000, 0))
    for seed, factor in enumerate([1.609, 1 / 1.609, 1], 1):
        drift = outsift.score(old, distances(rows, seed) * factor).summary["drift"]
        assert len(drift["shifted"]) == (factor != 1)


def test_another_unit_in_one_segment_is_named_with_it():
    def shops(rows, seed):
        return trips(rows, seed)[["miles", "riders"]].assign(shop=np.arange(rows) % 5)

    old, batch = outsift.detect(shops(3000, 0), by="shop"), shops(1000, 1)
    assert outsift.score(old, batch).summary["drift"] == QUIET
    batch.loc[batch["shop"] == 2, "miles"] *= 1.609
    new = outsift.score(old, batch)
    assert [(s["column"], s["segment"]) for s in new.summary["drift"]["shifted"]] == [
        ("miles", "shop=2")
    ]
    assert "miles has shifted in shop=2: its median" in squeezed("show", new.store.url)
