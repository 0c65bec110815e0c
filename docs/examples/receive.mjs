// Usage: node receive.mjs PORT. NOTIFY_SECRET is the tenant's whsec_ secret.
import { createHmac, timingSafeEqual } from "node:crypto";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";

const key = Buffer.from(process.env.NOTIFY_SECRET.replace(/^whsec_/, ""), "base64");
if (key.length === 0) throw new Error("NOTIFY_SECRET is empty");

function verified(headers, body) {
  const sent = headers["webhook-timestamp"];
  const digest = createHmac("sha256", key).update(`${headers["webhook-id"]}.${sent}.`).update(body).digest("base64");
  const expected = Buffer.from(`v1,${digest}`);
  const signatures = (headers["webhook-signature"] ?? "").split(" ").map((text) => Buffer.from(text));
  return signatures.some((s) => s.length === expected.length && timingSafeEqual(s, expected)) && Math.abs(Date.now() / 1000 - sent) <= 300;
}

async function receive(request) {
  const body = await buffer(request); // the bytes as they came: parse only after verifying
  if (!verified(request.headers, body)) return 401;
  const { idempotency_key, state, version } = JSON.parse(body);
  // Update the order here, unless it has this version or a later one, and only then answer.
  console.log(JSON.stringify({ idempotency_key, state, version }));
  return 204;
}

createServer(async (request, response) => {
  response.writeHead(await receive(request).catch(() => 500)).end();
}).listen(Number(process.argv[2]), "127.0.0.1");
