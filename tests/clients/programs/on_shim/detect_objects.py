"""ultralytics exports a detector to the working folder, and runs it on its picture of a bus."""

import json

import cv2
import torch
from ultralytics import ASSETS, YOLO
from ultralytics.data.augment import LetterBox

PICTURE, SIZE = cv2.imread(str(ASSETS / "bus.jpg")), 256

# The weights are random. Fitting their statistics to the picture, and raising the classes' prior, gives
# scores like a trained model's. Otherwise they are all 1, or so small that the sigmoid's rounding ranks them.
torch.manual_seed(0)
torch.set_num_threads(1)
detector = YOLO("yolo11n.yaml")
for layer in detector.model.modules():
    if isinstance(layer, torch.nn.BatchNorm2d):
        layer.momentum = 1.0
pixels = torch.from_numpy(LetterBox((SIZE, SIZE))(image=PICTURE)).flip(2).permute(2, 0, 1)
with torch.no_grad():
    detector.model.train()(pixels[None] / 255)
    for classifier in detector.model.model[-1].cv3:
        classifier[-1].bias.fill_(-3)

model = detector.export(format="onnx", imgsz=SIZE, simplify=False)
(result,) = YOLO(model)(PICTURE, conf=0.1, max_det=10, verbose=False)
boxes = result.boxes
found = {"classes": boxes.cls.tolist(), "scores": boxes.conf.tolist(), "boxes": boxes.xyxy.tolist()}
print(json.dumps(found))
