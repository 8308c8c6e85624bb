import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["LISSOM_CHECK_OVERLAPS"] = "1"

pytest_plugins = ["support.commands"]
