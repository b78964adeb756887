// What the page works out by itself.
import assert from "node:assert/strict";
import { test } from "node:test";
import type { Flame } from "../src/data/answers";
import { explain } from "../src/data/causes";
import { local, zoned } from "../src/data/format";
import { findShift } from "../src/data/series";
import { neighbours, Tree } from "../src/flame/tree";

/** From words like "2a30": a depth, a function and a width. Case tells two modules apart. */
function treeOf(text: string): Tree {
	const words = text.split(" ");
	const names = [...new Set(words.map((word) => word[1]))];
	return new Tree({
		functions: names.map((name) => ({
			name: name.toLowerCase(),
			module: name < "a" ? "lib" : "app",
		})),
		frames: {
			depth: words.map((word) => +word[0]),
			function: words.map((word) => names.indexOf(word[1])),
			cpu_us: words.map((word) => +word.slice(2)),
		},
	} as Flame);
}

test("recursion counts once among callers and callees", () => {
	const tree = treeOf("0_100 1m100 2f80 3f20 4g10 3g40 4f30 5g20 2h20 3f20");
	const shares = neighbours(tree, "f").map((list) => list.map((n) => [n.name, n.share]));
	assert.deepEqual(shares, [
		[
			["m", 0.8],
			["h", 0.2],
		],
		[["g", 0.5]],
	]);
});

test("a path finds its frame again, and stacks match across trees", () => {
	const tree = treeOf("0_9 1m9 2f2 3g1 2F3 3g3 2h4");
	for (let frame = 0; frame < tree.size; frame++)
		assert.equal(tree.follow(tree.path(frame)), frame);
	assert.deepEqual([...tree.left], [0, 0, 0, 0, 2, 2, 5]);
	assert.deepEqual(
		[...tree.widthsIn(treeOf("0_30 1m20 2f5 2F15 3g7 1z10"))],
		[30, 20, 5, 0, 15, 7, 0],
	);
});

test("a shift is found where it is, and hardly ever in noise", () => {
	let seed = 1;
	const noise = () => (seed = (seed * 48271) % 2147483647) / 2147483647;
	const series = (rise: number) =>
		Array.from({ length: 60 }, (_, i) => 1 + noise() + (i < 40 ? 0 : rise));
	assert.equal(findShift([null, ...series(2)])?.index, 41);
	assert.equal(Array.from({ length: 500 }, () => findShift(series(0))).filter(Boolean).length, 0);
	assert.equal(findShift([0, 0, 0, 0, 0, 0, 0]), undefined);
});

test("no cause is named on a blurred or uncertain figure", () => {
	const ipc = { value: 0.5, low: 0.4, high: 0.6 };
	const misses = { value: 30, low: 20, high: 40 };
	assert.match(explain({ ipc, cache_mpki: misses }, 0), /waits for memory/);
	assert.match(
		explain({ ipc, cache_mpki: { ...misses, blurred: true } }, 0),
		/none of the counters/,
	);
	assert.match(explain({ ipc, cache_mpki: { ...misses, low: 1 } }, 0), /none of the counters/);
	assert.match(explain({ ipc: { value: null, reason: "no PMU" } }, 0.9), /no PMU\. 90% .* kernel/);
});

test("a date is the reader's, and all else is left to the collector", () => {
	process.env.TZ = "Asia/Tokyo";
	assert.equal(zoned(" 2030-01-31 14:05"), "2030-01-31T05:05:00.000Z");
	assert.equal(local("2030-01-31T05:05:00Z"), "2030-01-31 14:05:00");
	assert.equal(local("15m"), "15m");
	assert.equal(zoned("2030-01-31"), "2030-01-30T15:00:00.000Z");
	for (const text of ["15m", "2030-02-30", "2030-01-31 25:00", "2030-01-31T14:05:00Z"])
		assert.equal(zoned(text), text);
});
