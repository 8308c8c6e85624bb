"""profile: where a run's time goes, and how near each step comes to the machine's limits.

`job` measures, `data` is the report, and `page` and `trace` write it as files.
"""
