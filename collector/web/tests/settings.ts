// Version 1 was promoted, and version 2 cost too much on its canary.
import { test } from "node:test";
import { browse, card, link, scene, settle, shows } from "./browser";

for (const [name, width, colorScheme] of [
	["wide", 1360, "light"],
	["narrow", 390, "dark"],
] as const) {
	test(`the canaries are plotted against the rest, on a ${name} screen`, () =>
		browse(scene.URL, { viewport: { width, height: 800 }, colorScheme }, async (page) => {
			await link(page, "Settings").click();
			await shows(card(page, "Version 2"), /rolled back.*rate: 29 → 4000.*over the limit/s);
			const plot = card(page, "Overhead, % of capacity");
			await plot.locator("canvas").waitFor();
			await shows(plot, /Canaries.*Other hosts.*Stage 1, canaries.*Stage 1, others/s);
			await shows(card(page, "Hosts"), "<b>web-0</b>");
			await settle(page, `${name}-settings`);
			await link(page, "Version 1").click();
			await page.reload();
			await shows(card(page, "Version 1"), /promoted.*3 of 3/s);
		}));
}
