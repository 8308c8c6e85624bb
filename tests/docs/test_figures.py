"""The manual's figures are those of the benchmarks' files."""

import re
import shutil
from dataclasses import replace

import pytest

from bench import figures, kernel_table, plot, report, tables
from bench.measure import Result

README, PERFORMANCE = (page.read_text("utf-8") for page in figures.PAGES)


@pytest.mark.parametrize("page", [README, PERFORMANCE], ids=["README", "performance"])
def test_the_page_agrees_with_the_files(page):
    assert figures.updated(page) == page, "run `make figures`"


def test_every_table_is_shown():
    shown = {block["topic"] for block in figures.BLOCK.finditer(PERFORMANCE)}
    assert shown == {folder.name for folder in tables.PUBLISHED.iterdir()}


def test_the_picture_agrees_with_the_files():
    latency = tables.load("latency")[0]
    bars, texts = plot.bars(latency), re.findall(r">([^<]+)</text>", figures.PICTURE.read_text("utf-8"))
    values = [f"{ratio:.2f}" for by_case in bars.values() for ratio in by_case.values()]
    assert [text for text in texts if re.fullmatch(r"\d+\.\d\d", text)] == values, "run `make figures`"
    assert [text for text in texts if text in bars["1 thread"]] == list(bars["1 thread"])
    assert latency.machine in texts


def test_a_new_result_reaches_both_pages(tmp_path):
    def timed(ours, theirs):
        return {"lissom": Result(turns=[ours]), "ort": Result(turns=[theirs])}

    results = {count: {"magika": timed(1, 11 * count), "yolo11n": timed(1, 44 * count)} for count in (1, 2)}
    shutil.copytree(tables.PUBLISHED, tmp_path, dirs_exist_ok=True)
    table = replace(tables.measured_here(report.latency(results, {})), machine="Abacus, 2 cores")
    tables.save("latency", table, tmp_path)

    assert table in tables.load("latency", tmp_path)
    headline = " ".join(figures.updated(README, tmp_path).split())
    assert (
        f"On Abacus with `{table.variant}`, Lissom is 22.0 times as fast on one thread, and 44.0 " in headline
    )
    assert "The lowest ratio for a model is 11.00." in headline
    assert re.search(r"yolo11n\\\* .* 44.00× .* 88.00×", figures.updated(PERFORMANCE, tmp_path))


def test_a_topic_without_a_table_is_an_error():
    with pytest.raises(FileNotFoundError, match="'unknown'"):
        figures.updated("<!-- figures: unknown -->\n<!-- end -->")


def test_kernels_that_did_not_run_get_no_row():
    results = """{"benchmarks": [
        {"name": "f32_add/manual_time", "label": "copy", "% of peak": 98.6},
        {"name": "other/manual_time", "error_occurred": true}]}"""
    assert kernel_table.rows(results)[1:] == [["f32_add", "copy", "99%"]]
