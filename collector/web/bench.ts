// For bench/flame.py: prints the seconds from opening each URL until its flame graph is on screen.
import { chromium } from "playwright-core";

const RUNS = 5;
const PATIENCE_MS = 120000;

function isDrawn(): boolean {
	// The second is how pprof's page shows a frame.
	return (
		performance.getEntriesByName("flame drawn").length > 0 ||
		!!document.querySelector("#chart rect, .boxbg")
	);
}

async function main([executablePath, ...urls]: string[]): Promise<void> {
	const browser = await chromium.launch({ executablePath, args: ["--disable-quic"] });
	const seconds = urls.map((): number[] => []);
	try {
		for (let run = 0; run < RUNS; run++) {
			for (const [i, url] of urls.entries()) {
				const page = await browser.newPage({ viewport: { width: 1600, height: 1000 } });
				page.setDefaultTimeout(PATIENCE_MS);
				await page.goto(url, { waitUntil: "commit" });
				await page.waitForFunction(isDrawn);
				const painted = () =>
					new Promise<number>((done) =>
						requestAnimationFrame(() => setTimeout(() => done(performance.now()))),
					);
				seconds[i].push((await page.evaluate(painted)) / 1000);
				await page.close();
			}
		}
	} finally {
		await browser.close();
	}
	console.log(JSON.stringify(seconds));
}

void main(process.argv.slice(2));
