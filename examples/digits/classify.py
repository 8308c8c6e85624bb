"""Reads ten digits with the small network that train.py made. Redraw them, and run it again."""

from pathlib import Path

import numpy as np

import lissom as ort

SHADES = " .+#"
DRAWING = """\
|  .##   |   +#.  |  +##   |  ###.  |   .#   |  ####+ |   +#   |  ##### |  .##+  |  +##+  |
|  #+.#  |  .##.  |  #.+#  | .+ .#  |   #+   | .#.    |  .#.   |     +# |  #. #. | .#  #+ |
| .#  +. | .###.  |    .#  |    +#  |  +#  + | .##+   |  ##    |     #. |  #++#  | .#..## |
| .#  .+ |   ##.  |    #+  |   ##   | .#. +# | .#++#  |  #+    |  ####+ |   ##.  |  +#### |
| .#  .+ |   ##.  |   +#   |    +#. | +####+ |     #. |  ####. |  .+#+. |  +##+  |     .# |
| .#  +. |   ##.  |  .#.   |     +# |  ..+#. |     #. |  #+ .# |   +#   |  #. #. |     .# |
|  #..#  |   ##.  |  ##++. |  +..#+ |    #+  |  +.+#  |  ##.+# |   #.   |  #..#+ |  +..#+ |
|  .##.  |   +##  |  +#### |  ###+  |    #.  |  ###.  |   +##. |  +#    |  .###  |  +##+  |"""


def main() -> None:
    rows = [
        [[SHADES.index(c) / 3 for c in cell] for cell in line.split("|")[1:-1]]
        for line in DRAWING.split("\n")
    ]
    images = np.array(rows, np.float32).transpose(1, 0, 2)

    session = ort.InferenceSession(Path(__file__).with_name("digits.onnx"))
    (probabilities,) = session.run(None, {"image": images})

    print(DRAWING)
    print("", *(f"{row.argmax()} ({row.max():.0%})".center(8) for row in probabilities))
    print(
        f"\nLissom {ort.__version__} on {ort.instruction_set()}. For your own model: make run MODEL=file.onnx"
    )


if __name__ == "__main__":
    main()
