#!/usr/bin/env bash
# run.sh FILE: runs each `// RUN:` line of a pass test, in which %s stands for the file.
# lanewise-opt and filecheck must be on the PATH.
set -euo pipefail

if ! command -v filecheck >/dev/null; then
  echo "The pass tests need filecheck: pip install filecheck" >&2
  exit 1
fi
commands=$(sed -n 's|^// RUN: ||p' "$1")
if [ -z "$commands" ]; then
  echo "$1 has no RUN line" >&2
  exit 1
fi

export test_file=$1
while IFS= read -r command; do
  echo "$command"
  bash -o pipefail -c "${command//%s/\"\$test_file\"}" </dev/null
done <<<"$commands"
