// The fleet of tests/e2e/story.py, whose names are markup, behind a proxy and a token.
import assert from "node:assert/strict";
import { test } from "node:test";
import type { BrowserContextOptions, Page } from "playwright-core";
import { browse, card, link, scene, settle, shows } from "./browser";

const MARKUP = '</script><img src=x onerror="document.title=1337">';
const VIEWS = ["functions", "flame", "function?name=look_up", "compare?service=api", "fleet"];

function signedIn(options: BrowserContextOptions, steps: (page: Page) => Promise<void>) {
	return browse(scene.URL, options, async (page) => {
		await page.getByLabel("Token").fill("wrong");
		await page.keyboard.press("Enter");
		await shows(page.getByRole("status"), "wrong token");
		await page.getByLabel("Token").fill(scene.TOKEN);
		await page.keyboard.press("Enter");
		await link(card(page, "Functions"), "look_up").waitFor();
		await steps(page);
		assert(!page.url().includes(scene.TOKEN));
		assert.equal(await page.locator("img").count(), 0);
	});
}

const visit = (page: Page, view: string) => page.goto(`${scene.URL}#/${view}`);
const firstRow = (page: Page, name: string) => card(page, name).locator("tbody tr:first-child");
const background = (page: Page) =>
	page.evaluate(() => getComputedStyle(document.body).backgroundColor);

async function tabTo(page: Page, selector: string): Promise<void> {
	for (let presses = 0; !(await page.locator(`${selector}:focus`).count()); presses++) {
		assert(presses < 80, `Tab never reaches ${selector}`);
		await page.keyboard.press("Tab");
	}
}

test("the table sorts, searches and filters, and its address says so", () =>
	signedIn({}, async (page) => {
		await shows(firstRow(page, "Functions"), /look_up.*0\.600/);
		await shows(card(page, "Functions").getByRole("row"), /grow.*page faults/);
		await shows(card(page, "Services"), MARKUP);
		await card(page, "Functions").getByRole("button", { name: "ipc" }).click();
		await shows(firstRow(page, "Functions"), /parse.*2\.50/);
		await page.keyboard.press("/");
		await page.keyboard.type("<img");
		await page.getByLabel("Add a label").fill("version=2");
		await page.keyboard.press("Enter");
		await page.reload();
		await shows(firstRow(page, "Functions"), MARKUP);
		await shows(card(page, "Functions"), "3,300 samples");
		await firstRow(page, "Functions").getByRole("link").click();
		await shows(page.locator(".cause"), "It waits for mispredicted branches");
		await shows(card(page, "Callers"), /render.*100\.0%/);

		await visit(page, "functions");
		const chart = (await page.locator(".u-over").boundingBox())!;
		await page.mouse.move(chart.x + 10, chart.y + 50);
		await page.mouse.down();
		await page.mouse.move(chart.x + chart.width / 3, chart.y + 50, { steps: 3 });
		await page.mouse.up();
		await shows(firstRow(page, "Functions"), /compact/);
	}));

test("exact totals stand beside the estimates, with the time that was throttled", () =>
	signedIn({}, async (page) => {
		await visit(page, "functions?label=version%3D1");
		await shows(
			firstRow(page, "Exact totals"),
			/api\s*16\.5 s\s*16\.5 s\s*7\.50 s\s*–\s*1\.0%\s*1\.72\s*1\.72/,
		);
		await shows(card(page, "Exact totals"), MARKUP);
	}));

test("the flame graph zooms by pointer and by keyboard", () =>
	signedIn({}, async (page) => {
		const [details, canvas] = [page.locator(".details"), page.locator(".flame canvas")];
		await visit(page, "flame?service=api&colour=cache_mpki");
		await canvas.click({ position: { x: 30, y: 70 } });
		await page.reload();
		await shows(details, /look_up.*42\.9% of the time.*cache_mpki 16\.0/);
		await tabTo(page, "canvas");
		await page.keyboard.press("Escape");
		await shows(details, /look_up|all/);
		for (const key of ["ArrowUp", "ArrowDown", "ArrowRight"])
			await page.keyboard.press(key, { delay: 50 });
		await shows(details, /parse/);
		await page.keyboard.press("o");
		await shows(page.locator(".cause"), "It hardly waits, at 2.50 instructions a cycle");
		await link(page, "Its stacks").click();
		await shows(card(page, "Flame graph"), /through parse.*1,200 samples/);
	}));

test("a comparison names the function and the cause, by time, label or range", () =>
	signedIn({}, async (page) => {
		const cause = /look_up \+200% It stalls more: its IPC went from 1\.50 to 0\.500\..*memory/;
		await visit(page, "functions?service=api");
		await link(page, "Compare versions").click();
		await shows(card(page, "Verdict"), cause);
		await page.locator(".flame canvas").hover({ position: { x: 30, y: 70 } });
		await shows(page.locator(".details"), /look_up.*\+200% with its callees\./);
		await page.locator(".flame canvas").hover({ position: { x: 800, y: 70 } });
		await shows(page.locator(".details"), /parse.*0% with its callees, which is within chance/);

		await page.getByLabel("Per").selectOption("request");
		await page.getByLabel("Requests before").fill("1000");
		await page.getByLabel("Requests after").fill("3k");
		await page.keyboard.press("Enter");
		await shows(card(page, "Verdict"), /No regression.*Compared per request/);

		await visit(page, "compare?service=api");
		await shows(card(page, "Verdict"), cause);
		await link(page, "Two ranges").click();
		await page.getByLabel("Before").fill("1h..1m");
		await page.getByLabel("After").fill("1m..now");
		await page.keyboard.press("Enter");
		await shows(card(page, "Verdict"), /Too little data.*'after' has 0 samples/);
	}));

test("empty and wrong selections say why", () =>
	signedIn({}, async (page) => {
		for (const [view, words] of Object.entries({
			"functions?service=apy": /Nothing has the label service=apy.*api/,
			"flame?label=zone%3Deu": /Nothing has the label zone.*version/,
			"functions?since=3d&until=2d": /No busy host reported/,
			"fleet?host=web-3": /Nothing has the label host=web-3/,
			"functions?since=yesterdy": /since:.*yesterdy/,
			"compare?label=oops": /label:.*oops/,
			"function?name=serve": /No time of its own.*Callees.*look_up/,
			"flame?focus=absent": /No stack passes through absent/,
			constructor: /There is no view constructor/,
		})) {
			await visit(page, view);
			await shows(page.getByRole("main"), words);
		}
	}));

for (const [name, width, colorScheme] of [
	["wide", 1360, "light"],
	["narrow", 390, "dark"],
] as const) {
	test(`every view fits a ${name} screen, in ${colorScheme}`, () =>
		signedIn({ viewport: { width, height: 800 }, colorScheme }, async (page) => {
			for (const view of VIEWS) {
				await visit(page, view);
				await page.reload();
				await settle(page, `${name}-${view.split("?")[0]}`);
				assert.equal(await page.locator(".notice").count(), 0);
			}
			const before = await background(page);
			assert.equal(before === "rgb(15, 18, 26)", colorScheme === "dark");
			await page.getByRole("button", { name: /Light|Dark/ }).click();
			await page.reload();
			assert.notEqual(await background(page), before);
		}));
}

test("a report's file needs nothing else", () =>
	browse(scene.FILE, { offline: true }, async (page) => {
		await shows(card(page, "Functions"), MARKUP);
		await settle(page, "file");
		await link(page, "grow").click();
		await shows(page.locator(".cause"), "page faults (200 a millisecond)");
		await card(page, "ipc over time").locator("canvas").waitFor();
		await link(page, "Flame graph").click();
		await page.getByLabel("Colour").selectOption("faults_per_ms");
		await shows(page.locator(".legend"), /faults_per_ms 0.*200/);
		await link(page, "Fleet").click();
		await shows(card(page, "Hosts"), /web-1.*0\.100% of 0\.500%/);
		assert.equal(await page.locator("img").count(), 0);
	}));
