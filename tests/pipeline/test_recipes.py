"""docs/recipes.md runs as written, from top to bottom, and does what it says."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
from printed import output

PAGE = Path(__file__).parents[2] / "docs" / "recipes.md"


def sales(rows, seed):
    random = np.random.default_rng(seed)
    shop = random.integers(3, size=rows)
    quantity = random.integers(1, 10, rows) + 10 * shop
    price = (random.lognormal(1, 0.2, rows) * 3**shop).round(2)
    columns = {"quantity": quantity, "price": price, "total": (quantity * price).round(2)}
    return pd.DataFrame({"shop": np.array(list("ABC"))[shop], **columns})


def test_the_recipes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table = sales(3000, 0)
    table.loc[7, "total"] *= 1000
    table.to_csv("sales.csv", index=False)
    sales(500, 1).to_csv("today.csv", index=False)
    printed, names = [], {}
    for language, block in re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text(), re.DOTALL):
        if language == "python":
            exec(block, names)
        else:
            printed += [output(*shlex.split(line)[1:]) for line in block.splitlines()]

    assert "total higher than expected" in printed[0] and "add --by shop" in printed[0]
    assert 7 in pd.read_csv("suspects.csv")["outsift_row"].tolist()
    assert f"for shop={table['shop'][7]}" in printed[4]
    assert json.loads(printed[6])["drift"] == {"shifted": [], "gaps": [], "cause": None}
    assert 7 not in names["clean"].index and names["marked"]["outsift_outlier"][7]
    assert 2970 < len(pd.read_parquet("clean.parquet")) == len(names["clean"])
