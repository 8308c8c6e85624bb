"""Builds of Lissom that hold only what some models need. See docs/deployment.md."""

from lissom.slim.checks import Check as Check
from lissom.slim.package import Report as Report
from lissom.slim.package import build as build
from lissom.slim.plan import Plan as Plan
