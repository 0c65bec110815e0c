// Usage: node submit.mjs ORDER SKU
// Exits 0 with the job, 1 if it was refused, and 75 if that is not known: run it again later.
import { setTimeout as sleep } from "node:timers/promises";

class Refused extends Error {}

async function submit(job) {
  let last;
  for (const pause of [0, 1, 2, 4, 8]) {
    await sleep(pause * 1000);
    try {
      const answer = await fetch(`${process.env.ONCEWARD_URL}/v1/jobs`, {
        method: "POST",
        headers: { Authorization: `Bearer ${process.env.ONCEWARD_TOKEN}`, "Content-Type": "application/json" },
        body: JSON.stringify(job),
        redirect: "error",
        signal: AbortSignal.timeout(5000),
      });
      const text = await answer.text();
      if (answer.ok) return JSON.parse(text);
      if ([400, 409, 413, 422].includes(answer.status)) throw new Refused(text);
      last = new Error(`HTTP ${answer.status}`);
    } catch (error) {
      if (error instanceof Refused) throw error;
      last = error;
    }
  }
  throw last;
}

const [order, sku] = process.argv.slice(2);
try {
  // The key comes from the order, so every try and every later run has the same one.
  const job = await submit({ idempotency_key: `order-${order}`, supplier: "demo", payload: { sku, quantity: 1 } });
  console.log(JSON.stringify(job));
} catch (error) {
  console.error(error.message);
  process.exitCode = error instanceof Refused ? 1 : 75;
}
