// What the counters say, in plain words. docs/dashboard.md lists the thresholds.
import { own, type Change, type Figure, type Figures } from "./answers";
import { number, percent } from "./format";

interface Sign {
	metric: string;
	/** From which it costs about a fifth of the time. */
	least: number;
	waitsFor: string;
	amount: (value: number) => string;
}

const perThousand = (value: number) => `${number(value)} in 1,000 instructions`;
const ofSlots = (value: number) => `${percent(value, 0)} of issue slots`;
const ofCycles = (value: number) => `${percent(value, 0)} of cycles`;
const FETCHING = "its own instructions to be fetched";
const EXECUTING = "data or execution units";

/** The more specific come first. */
const SIGNS: Sign[] = [
	{
		metric: "faults_per_ms",
		least: 100,
		waitsFor: "page faults",
		amount: (v) => `${number(v)} a millisecond`,
	},
	{ metric: "cache_mpki", least: 5, waitsFor: "memory, after cache misses", amount: perThousand },
	{ metric: "dtlb_mpki", least: 5, waitsFor: "address translation", amount: perThousand },
	{ metric: "branch_mpki", least: 10, waitsFor: "mispredicted branches", amount: perThousand },
	{ metric: "bad_speculation", least: 0.2, waitsFor: "mispredicted branches", amount: ofSlots },
	{ metric: "l1d_mpki", least: 40, waitsFor: "data beyond the first cache", amount: perThousand },
	{ metric: "frontend_bound", least: 0.3, waitsFor: FETCHING, amount: ofSlots },
	{ metric: "frontend_stall", least: 0.3, waitsFor: FETCHING, amount: ofCycles },
	{ metric: "backend_bound", least: 0.5, waitsFor: EXECUTING, amount: ofSlots },
	{ metric: "backend_stall", least: 0.5, waitsFor: EXECUTING, amount: ofCycles },
];

type Sound = Figure & { value: number; low: number; high: number };

function sound(figures: Figures, metric: string): Sound | undefined {
	const figure = own(figures, metric);
	return figure?.value != null && !figure.blurred ? (figure as Sound) : undefined;
}

/** Only what a whole interval supports. */
export function waitsFor(figures: Figures): string[] {
	const causes = new Map<string, string>();
	for (const { metric, least, waitsFor, amount } of SIGNS) {
		const figure = sound(figures, metric);
		if (figure && figure.low >= least && !causes.has(waitsFor)) {
			causes.set(waitsFor, `${waitsFor} (${amount(figure.value)})`);
		}
	}
	return [...causes.values()];
}

export function explain(figures: Figures, kernelShare: number | null): string {
	const causes = waitsFor(figures);
	const ipc = sound(figures, "ipc");
	const kernel =
		(kernelShare ?? 0) >= 0.3 ? ` ${percent(kernelShare, 0)} of its time is in the kernel.` : "";

	if (causes.length) return `It waits for ${causes.join(", and for ")}.${kernel}`;
	if (!ipc) {
		const why = own(figures, "ipc")?.reason ?? "its IPC is blurred, or was not asked for";
		return `The counters cannot say what it waits for: ${why}.${kernel}`;
	}
	const pace = `${number(ipc.value)} instructions a cycle`;
	if (ipc.low >= 2) return `It hardly waits, at ${pace}. To gain, make it do less.${kernel}`;
	return `It runs ${pace}, and none of the counters shows a clear cause.${kernel}`;
}

/** Undefined if the counters give no cause; `whyUnexplained` then says why not. */
export function explainChange(row: Change): string | undefined {
	const both = (metric: string) => [
		sound(row.metrics_before, metric),
		sound(row.metrics_after, metric),
	];
	const [before, after] = both("ipc");
	const ipc = `its IPC went from ${number(before?.value)} to ${number(after?.value)}`;
	const risen = SIGNS.flatMap(({ metric, least, waitsFor, amount }) => {
		const [was, is] = both(metric);
		return was && is && is.low > was.high && is.low >= least
			? [
					`It waits more for ${waitsFor}: ${amount(is.value)}, up from ${amount(was.value).split(" ")[0]}.`,
				]
			: [];
	});

	if (row.verdict === "more_work") return `It runs more instructions; ${ipc}.`;
	if (row.verdict === "more_stalls") return `It stalls more: ${ipc}. ${risen.join(" ")}`.trim();
	if (row.verdict === "new") return `It did not run before. ${explain(row.metrics_after, null)}`;
	return risen.length ? risen.join(" ") : undefined;
}

export function whyUnexplained(row: Change): string {
	const why = own(row.metrics_after, "ipc")?.reason ?? "its IPC is too uncertain";
	return `The counters cannot tell more work from more stalls: ${why}.`;
}
