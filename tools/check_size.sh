#!/usr/bin/env bash
# check_size.sh BINARY BUDGET: prints the binary's size once stripped, and fails if it exceeds the budget.
set -euo pipefail
stripped=$(mktemp)
trap 'rm -f "$stripped"' EXIT
strip -o "$stripped" "$1"
bytes=$(wc -c <"$stripped")
echo "$1: $bytes bytes stripped, of $2 allowed"
((bytes <= $2))
