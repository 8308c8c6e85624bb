"""RapidOCR reads a page, and reports the time."""

import sys
import time

from PIL import Image, ImageDraw
from rapidocr import RapidOCR

WORDS = "the invoice for twelve crates of lemons is due within thirty days of their arrival"
LINES = [" ".join(WORDS.split()[row % 5 : row % 5 + 4 + row % 7]) for row in range(12)]

page = Image.new("RGB", (960, 736), "white")
for row, line in enumerate(LINES):
    ImageDraw.Draw(page).text((40, 30 + 57 * row), line, "black", font_size=30)
threads = {f"EngineConfig.onnxruntime.{kind}_op_num_threads": 1 for kind in ("intra", "inter")}
reader = RapidOCR(params=threads | {"Global.log_level": "error"})
for _ in sys.stdin:
    started = time.perf_counter()
    result = reader(page)
    seconds = time.perf_counter() - started
    if list(result.txts) != LINES:
        sys.exit(f"it read {result.txts}")
    print(seconds, flush=True)
