// Makes, parses, counts and stores web logs, for as many seconds as the argument says.
"use strict";
const fs = require("fs");

const ITEM_PATH = /^\/(\w+)\/(\d+)$/;

function draw(limit) {
  return Math.floor(Math.random() * limit);
}

function makeLog() {
  const request = () => ({ user: draw(5000), path: `/items/${draw(900)}`, bytes: draw(1 << 20) });
  return JSON.stringify(Array.from({ length: 2000 }, request));
}

function rank(log) {
  const totals = new Map();
  for (const { path, bytes } of JSON.parse(log)) {
    const item = ITEM_PATH.exec(path)[2];
    totals.set(item, (totals.get(item) ?? 0) + bytes);
  }
  return [...totals].sort((a, b) => b[1] - a[1]).map(([item]) => item);
}

// Asynchronous writes bring in the event loop and its pool of threads.
async function work(id, end) {
  const file = await fs.promises.open(`top-${id}`, "w");
  while (Date.now() < end) {
    await file.write(rank(makeLog()).slice(0, 100).join("\n"));
  }
  await file.close();
}

for (const id of [0, 1]) {
  work(id, Date.now() + 1000 * Number(process.argv[2]));
}
