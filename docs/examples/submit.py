"""Usage: python3 submit.py ORDER SKU

Exits 0 with the job, 1 if it was refused, and 75 if that is not known: run it again later.
"""

import json
import os
import sys
import time
from http.client import HTTPException
from urllib.error import HTTPError
from urllib.request import Request, urlopen


class Refused(Exception):
    pass


class NotKnown(Exception):
    pass


def submit(job):
    request = Request(
        os.environ["ONCEWARD_URL"] + "/v1/jobs",
        data=json.dumps(job).encode(),
        headers={"Content-Type": "application/json"},
    )
    request.add_unredirected_header("Authorization", "Bearer " + os.environ["ONCEWARD_TOKEN"])
    for pause in (0, 1, 2, 4, 8):
        time.sleep(pause)
        try:
            with urlopen(request, timeout=5) as answer:
                return json.load(answer)
        except (OSError, HTTPException, ValueError) as error:
            if isinstance(error, HTTPError) and error.code in (400, 409, 413, 422):
                raise Refused(error.read().decode()) from None
            last = error
    raise NotKnown(last)


if __name__ == "__main__":
    order, sku = sys.argv[1:]
    try:
        # The key comes from the order, so every try and every later run has the same one.
        job = submit({"idempotency_key": f"order-{order}", "supplier": "demo", "payload": {"sku": sku, "quantity": 1}})
        print(json.dumps(job))
    except Exception as error:
        print(error, file=sys.stderr)
        sys.exit(1 if isinstance(error, Refused) else 75)
