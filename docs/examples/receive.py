"""Usage: python3 receive.py PORT. NOTIFY_SECRET is the tenant's whsec_ secret."""

import base64
import hmac
import json
import os
import sys
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = base64.b64decode(os.environ["NOTIFY_SECRET"].removeprefix("whsec_"), validate=True) or sys.exit("NOTIFY_SECRET is empty")


def verified(headers, body):
    sent = headers.get("webhook-timestamp", "")
    signed = f"{headers.get('webhook-id', '')}.{sent}.".encode() + body
    expected = b"v1," + base64.b64encode(hmac.digest(KEY, signed, "sha256"))
    signatures = headers.get("webhook-signature", "").encode().split()
    return any(hmac.compare_digest(expected, s) for s in signatures) and abs(time.time() - int(sent)) <= 300


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))  # parse only after verifying
        if not verified(self.headers, body):
            return self.send_error(401)
        job = json.loads(body)
        # Update the order here, unless it has this version or a later one, and only then answer.
        print(json.dumps({name: job[name] for name in ("idempotency_key", "state", "version")}), flush=True)
        self.send_response(204)
        self.end_headers()


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Receiver).serve_forever()
