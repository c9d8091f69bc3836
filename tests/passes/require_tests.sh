#!/usr/bin/env bash
# Fails unless each pass of each pipeline has a test here that names it, and fails without it.
set -euo pipefail
cd "$(dirname "$0")"

needs() {
  local pass=$1 file command
  while IFS=: read -r file command; do
    command=$(sed -E "s/^.. RUN: //; s/--passes $pass( |\$)//; s/,$pass\b|\b$pass,//" <<<"$command")
    bash -o pipefail -c "${command//%s/$file}" </dev/null &>/dev/null || return 0
  done < <(grep -HE "^// RUN: .*--passes ([a-z_]+,)*$pass\b" ./*.ir)
  return 1
}

passes=$(lanewise-opt --list | cut -d: -f2 | tr ' ' '\n' | sort -u)
command -v filecheck >/dev/null
status=0
for pass in ${passes:?}; do
  needs "$pass" || {
    echo "no test in tests/passes fails without $pass" >&2
    status=1
  }
done
exit $status
