// Chromium, watched for errors and for requests to anywhere else.
import assert from "node:assert/strict";
import { chromium, type BrowserContextOptions, type Locator, type Page } from "playwright-core";

export const scene = process.env as Record<string, string>;

export async function browse(
	url: string,
	options: BrowserContextOptions,
	steps: (page: Page) => Promise<void>,
): Promise<void> {
	const browser = await chromium.launch({
		executablePath: scene.CHROMIUM,
		args: ["--disable-quic"],
	});
	const faults: string[] = [];
	try {
		const page = await browser.newPage({ viewport: { width: 1360, height: 900 }, ...options });
		page.on("pageerror", (error) => faults.push(error.stack ?? error.message));
		page.on(
			"console",
			(said) =>
				said.type() === "error" &&
				!/status of 40[013]/.test(said.text()) &&
				faults.push(said.text()),
		);
		page.on(
			"request",
			(request) => request.url().startsWith(url.split("#")[0]) || faults.push(request.url()),
		);
		await page.goto(url);
		await steps(page).catch(async (error: Error) => {
			throw new Error(
				[error.stack, ...faults, page.url(), await page.innerText("body")].join("\n"),
			);
		});
		assert.deepEqual(faults, []);
	} finally {
		await browser.close();
	}
}

export const card = (page: Page, name: string) => page.getByRole("region", { name, exact: true });
export const link = (within: Page | Locator, name: string) =>
	within.getByRole("link", { name, exact: true }).first();
export const shows = (within: Locator, text: RegExp | string) =>
	within.filter({ hasText: text }).first().waitFor();

/** Waits for every answer. With $SHOTS, it leaves a picture in that folder. */
export async function settle(page: Page, name: string): Promise<void> {
	await page.waitForLoadState("networkidle");
	await page.locator("[aria-busy]").first().waitFor({ state: "detached" });
	assert.equal(
		await page.evaluate(() => document.documentElement.scrollWidth - innerWidth),
		0,
		"the page is too wide",
	);
	if (scene.SHOTS) await page.screenshot({ path: `${scene.SHOTS}/${name}.png`, fullPage: true });
}
