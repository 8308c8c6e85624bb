"""magika: FILE..."""

import json
import sys

from magika import Magika

results = Magika().identify_paths(sys.argv[1:])
print(json.dumps({"labels": [each.dl.label for each in results], "scores": [each.score for each in results]}))
