"""The HTML report and the notebook card. tests/services opens the report in a browser."""

import base64
import re
from html.parser import HTMLParser
from itertools import pairwise
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import outsift
from outsift.results.report import canvas
from outsift.results.report.axes import Axis

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")


class Page(HTMLParser):
    """A page's tags, its text, and the text in its pictures."""

    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.drawn = set(), "", ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        for name, url in attributes:
            if name in ("src", "href"):
                assert url.startswith("data:image/svg+xml;base64,")
                svg = ElementTree.fromstring(base64.b64decode(url.partition(",")[2]))
                self.drawn += " ".join(svg.itertext())

    def handle_data(self, data):
        self.text += data


def report(run, folder):
    run.report(folder / "report.html")
    assert (folder / "report.html").stat().st_size < 5e6
    return Page((folder / "report.html").read_text("utf-8"))


def normal(rows, width):
    return np.random.default_rng(0).normal(size=(rows, width))


@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize(
    ("method", "title"),
    [("odar", "ODAR space"), ("residual", "residual curve"), ("upfc", "UPFC centres")],
)
def test_a_method_gets_its_own_picture_even_beside_a_wild_row(tmp_path, method, title, paper):
    table = normal(1500, 2)
    table[3, 0] = 1e30
    run = outsift.detect(table, method=method, paper=paper, filter="none")
    page = report(run, tmp_path)
    for heading in (title, "From rows to flags", "Scores and the cut-off", "Settings"):
        assert heading in page.text


@pytest.mark.parametrize(
    ("table", "options", "headline"),
    [
        (np.ones((100, 3)), {}, "No outliers in 100 rows"),
        (np.ones((100, 3)), {"method": "odar"}, "No outliers in 100 rows"),
        (np.ones((100, 1)), {"top": 5}, "5 outliers in 100 rows"),
        (normal(500, 1), {"top": 1}, "1 outlier in 500 rows"),
        (normal(5000, 3), {"top": 5000, "method": "knn"}, "5,000 outliers in 5,000 rows (100%)"),
        (normal(80, 2000), {"top": 60, "method": "upfc"}, "60 outliers in 80 rows"),
    ],
)
def test_any_shape_of_run_has_a_report(tmp_path, table, options, headline):
    run = outsift.detect(table, **options)
    assert headline in report(run, tmp_path).text
    assert headline in Page(run._repr_html_()).text


def test_new_rows_have_a_report_after_a_clean(tmp_path):
    scored = outsift.score(outsift.detect(normal(1000, 2)), np.array([[0, 40.0], [np.nan, 0]]))
    scored.drop_intermediates()
    assert "1 outlier in 2 new rows" in report(scored, tmp_path).text


def test_a_users_text_is_never_markup(tmp_path):
    names = ["<script>a</script>", "$\\bad{$ \x07 温度"]
    table = pd.DataFrame(normal(500, 2), columns=names).assign(key="<iframe>&amp;")
    table.iloc[4, 0] = 30
    run = outsift.detect(table, id="key")
    page = report(run, tmp_path)
    assert names[0] in page.drawn
    assert "$\\bad{$ \\x07 温度" in page.drawn
    for shown in (page, Page(run._repr_html_())):
        assert not shown.tags & {"script", "iframe"}
        assert f"{names[0]} is 30" in shown.text
        assert "<iframe>&amp;" in shown.text


def test_a_report_replaces_a_report_but_no_other_file(tmp_path):
    run = outsift.detect(normal(200, 1))
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(outsift.InputError, match="--overwrite"):
        run.report(tmp_path / "report.html")
    run.report(tmp_path / "report.html", overwrite=True)
    report(run, tmp_path)


def test_findings_lead_and_a_skewed_column_gets_a_warped_axis(tmp_path):
    table = pd.DataFrame(normal(3000, 3), columns=["price", "size", "weight"])
    table["price"] = np.exp(3 * table["price"])
    table.loc[:99, "size"], table.loc[100, "weight"], table.loc[101:400, "weight"] = (
        -999,
        np.inf,
        np.nan,
    )
    page = report(outsift.detect(table), tmp_path)
    assert page.text.index("placeholder -999 in size") < page.text.index("Where the outliers lie")
    assert "infinity in weight" in page.text
    assert "price (warped)" in page.drawn and "size (warped)" not in page.drawn


def test_a_point_cloud_is_drawn_from_above_and_from_the_side(tmp_path):
    laspy = pytest.importorskip("laspy")
    points = np.random.default_rng(0).uniform(0, [100, 50, 1], (3000, 3))
    points[5, 2] = 40
    cloud = laspy.create()
    cloud.xyz = points
    cloud.write(tmp_path / "tile.las")
    page = report(outsift.detect(tmp_path / "tile.las"), tmp_path)
    assert "From above" in page.drawn and "From the side" in page.drawn
    assert re.search(r"Row 5: z is 40 \(expected 0\.\d+\), at x=[\d.]+, y=", page.text)


def test_long_labels_on_a_warped_axis_do_not_touch():
    table = np.exp(normal(1000, 1) / 2) * 1e8
    axis = Axis(outsift.detect(table), 0, table, table[:0])
    with canvas.styled():
        figure, (panel, *_) = canvas.panels(3, 3)
        axis.mark(panel.xaxis)
        panel.set_xlim(axis.limits)
        figure.draw_without_rendering()
        boxes = [label.get_window_extent() for label in panel.get_xticklabels()]
    assert axis.warped and len(boxes) > 1
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_an_encoding_is_listed_only_if_it_was_chosen(tmp_path):
    assert "--encoding" not in report(outsift.detect(normal(100, 1)), tmp_path).text
    np.savetxt(tmp_path / "in.csv", normal(100, 1))
    run = outsift.detect(tmp_path / "in.csv", encoding="latin-1")
    assert "--encoding" in report(run, tmp_path).text
