"""rapidocr, on a picture of its arguments: LINE..."""

import json
import sys

from PIL import Image, ImageDraw
from rapidocr import RapidOCR

page = Image.new("RGB", (640, 320), "white")
for row, line in enumerate(sys.argv[1:]):
    ImageDraw.Draw(page).text((40, 60 + 110 * row), line, "black", font_size=44)
result = RapidOCR()(page)
print(json.dumps({"lines": result.txts, "scores": result.scores, "boxes": result.boxes.tolist()}))
