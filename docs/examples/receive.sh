#!/bin/sh
# A CGI script that verifies a notification. Needs openssl and jq. NOTIFY_SECRET is the tenant's whsec_ secret.
# openssl takes the secret on its command line, so run this only where no other user can list processes.
set -euf
: "${NOTIFY_SECRET:?}"
refuse() { printf 'Status: 401 Unauthorized\n\n' && exit; }
body=$(mktemp)
trap 'rm -f "$body"' EXIT
head -c "${CONTENT_LENGTH:-0}" >"$body"

sent=${HTTP_WEBHOOK_TIMESTAMP:-}
case $sent in '' | 0* | *[!0-9]* | ????????????*) refuse ;; esac
age=$(($(date +%s) - sent))
[ "${age#-}" -le 300 ] || refuse

key=$(printf %s "${NOTIFY_SECRET#whsec_}" | openssl base64 -d -A | od -An -v -tx1 | tr -d ' \n')
sign() { openssl dgst -sha256 -mac HMAC -macopt "hexkey:${key:?}" -binary | openssl base64 -A; }
expected=v1,$(printf '%s.%s.' "${HTTP_WEBHOOK_ID:-}" "$sent" | cat - "$body" | sign)
expected=$(printf %s "$expected" | sign) # Both sides are signed again, so that the comparison's timing tells nothing.

for signature in ${HTTP_WEBHOOK_SIGNATURE:-}; do
	if [ "$(printf %s "$signature" | sign)" = "${expected:?}" ]; then
		# Update the order here, unless it has this version or a later one, and only then answer.
		jq -c '{idempotency_key, state, version}' "$body" >&2
		printf 'Status: 204 No Content\n\n' && exit
	fi
done
refuse
