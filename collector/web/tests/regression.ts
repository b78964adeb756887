// A real agent has watched a deploy of `api`, after which `parse` works three times as hard.
import assert from "node:assert/strict";
import { test } from "node:test";
import { browse, card, link, scene, settle, shows } from "./browser";

test("three clicks lead to the function, and every view has the agent's data", () =>
	browse(scene.URL, {}, async (page) => {
		await shows(card(page, "Services").getByRole("row"), /api.*\+\d+%/);
		await settle(page, "real-start");
		await link(card(page, "Services"), "api").click();
		await shows(
			card(page, "Cores"),
			/CPU rose from 0\.\d+ to 0\.\d+ cores.*Version 2 came after 1/,
		);
		await link(page, "What changed?").click();
		// On a crowded host, the other functions really do slow down with it.
		await shows(card(page, "Verdict"), /costs? more.*parse \+\d{3}%/);
		await settle(page, "real-compare");
		await link(card(page, "Verdict"), "parse").click();

		await shows(page.getByRole("heading", { level: 1 }), "parse");
		await shows(card(page, "Callers"), /main.*100\.0%/);
		await link(card(page, "Across versions"), "2").waitFor();
		await settle(page, "real-function");

		await page.goto(`${scene.URL}/#/flame?service=indexer&q=dense_faults`);
		await shows(page.getByRole("status"), /^[1-6]\d\.\d% of the time matches/);
		assert.equal(await page.getByLabel("Colour").locator("[value=faults_per_ms]").count(), 1);
		await link(page, "Functions").click();
		await shows(card(page, "Functions").getByRole("row"), /dense_faults.*page faults/);
		await link(page, "Fleet").click();
		await shows(card(page, "Hosts").getByRole("row"), /(timer|pair|module).*499.*% of 100%.*MiB/);
		await shows(card(page, "Overhead by kind"), /sampling/);
		await settle(page, "real-fleet");
	}));
