"""ultralytics, on its picture of a bus: MODEL"""

import json
import sys

from ultralytics import ASSETS, YOLO

(result,) = YOLO(sys.argv[1], task="detect")(ASSETS / "bus.jpg", conf=1e-5, max_det=10, verbose=False)
boxes = result.boxes
print(
    json.dumps({"classes": boxes.cls.tolist(), "scores": boxes.conf.tolist(), "boxes": boxes.xyxy.tolist()})
)
