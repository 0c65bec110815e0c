#!/bin/sh
# Usage: submit.sh ORDER SKU. Needs curl 7.71 or later, and jq.
# Exits 0 with the job, 1 if it was refused, and 75 if that is not known: run it again later.
set -eu
answer=$(mktemp)
trap 'rm -f "$answer"' EXIT

# The key comes from the order, so every try and every later run has the same one.
body=$(jq -nc --arg order "$1" --arg sku "$2" \
	'{idempotency_key: ("order-" + $order), supplier: "demo", payload: {sku: $sku, quantity: 1}}')

status=$(printf 'Authorization: Bearer %s' "$ONCEWARD_TOKEN" |
	curl --silent --show-error --max-time 5 --retry 4 --retry-all-errors --header @- \
		--header 'Content-Type: application/json' --data-binary "$body" \
		--output "$answer" --write-out '%{http_code}' "$ONCEWARD_URL/v1/jobs") || status=none

case $status in
200 | 202) cat "$answer" ;;
400 | 409 | 413 | 422) cat "$answer" >&2 && exit 1 ;;
*) echo "no verdict (HTTP status: $status)" >&2 && exit 75 ;;
esac
