// Reading series over time.
import type { Report, Row, Timeline, Values } from "./answers";

/** In standard errors, and as a share of the level. A hint must be rare in noise. */
const LEAST_SCORE = 6;
const LEAST_SHIFT = 0.1;
const FEWEST_STEPS = 3;

export interface Shift {
	index: number;
	before: number;
	after: number;
}

const mean = (values: number[]) => values.reduce((sum, v) => sum + v, 0) / values.length;
const scatter = (values: number[], around: number) =>
	values.reduce((sum, v) => sum + (v - around) ** 2, 0);

/** Where the level most clearly changes, if it does. */
export function findShift(values: Values): Shift | undefined {
	const places = values.flatMap((value, i) => (value == null ? [] : [i]));
	const known = places.map((i) => values[i]!);
	let best: Shift | undefined;
	let highest = LEAST_SCORE;

	for (let cut = FEWEST_STEPS; cut <= known.length - FEWEST_STEPS; cut++) {
		const [left, right] = [known.slice(0, cut), known.slice(cut)];
		const [before, after] = [mean(left), mean(right)];
		const variance = (scatter(left, before) + scatter(right, after)) / (known.length - 2);
		const shift = Math.abs(after - before);
		const score = shift / Math.sqrt(variance * (1 / left.length + 1 / right.length));
		if (score > highest && shift > LEAST_SHIFT * Math.max(before, after)) {
			[best, highest] = [{ index: places[cut], before, after }, score];
		}
	}
	return best;
}

/** The last value to appear, and the busiest that was there before it. */
export function findSuccession({ series }: Timeline): [string, string] | undefined {
	const named = series
		.filter(({ name, cores }) => name != null && cores.some(Boolean))
		.map(({ name, cores }) => ({ name: name!, first: cores.findIndex(Boolean) }));
	const first = Math.max(...named.map((each) => each.first));
	const [older, newest] = [
		named.find((s) => s.first < first),
		named.find((s) => s.first === first),
	];
	return older && newest && [older.name, newest.name];
}

export function identity(row: Row, keys: string[]): string {
	return JSON.stringify(keys.filter((key) => key !== "time").map((key) => row[key]));
}

/** A report with a step, laid on a timeline's. */
export class Trend {
	private readonly rows = new Map<string, (Row | undefined)[]>();
	private readonly isCut: boolean[];

	constructor(
		report: Report,
		private readonly timeline: Timeline,
	) {
		const places = new Map(timeline.times.map((time, i) => [time, i]));
		const counts = timeline.times.map(() => 0);
		for (const row of report.rows) {
			const [place, id] = [places.get(row.time!), identity(row, report.keys)];
			if (place == null) continue;
			if (!this.rows.has(id)) this.rows.set(id, []);
			this.rows.get(id)![place] = row;
			counts[place]++;
		}
		const limit = report.total_rows > report.rows.length ? Math.max(...counts) : Infinity;
		this.isCut = counts.map((count) => count >= limit);
	}

	/** A row that a step lacks had no time in it, unless the step's rows were cut short. */
	cores(id: string): Values {
		return this.timeline.seconds.map((seconds, i) => {
			const row = this.rows.get(id)?.[i];
			return !seconds || (!row && this.isCut[i]) ? null : (row?.cpu_seconds ?? 0) / seconds;
		});
	}

	metric(id: string, metric: string, field: "value" | "low" | "high"): Values {
		return this.timeline.times.map(
			(_, i) => this.rows.get(id)?.[i]?.metrics[metric]?.[field] ?? null,
		);
	}
}
