// The fields of the collector's answers that the page reads. docs/openapi.yaml has them all.

export interface Figure {
	value: number | null;
	low?: number;
	high?: number | null;
	reason?: string;
	estimator?: "windows" | "events";
	blurred?: boolean;
	coverage?: number;
	core_types?: string[];
	formulas?: number;
	cross_check?: { agrees: boolean; estimator: string; value: number };
}
export type Figures = Record<string, Figure | undefined>;

export interface Answer {
	since: string;
	until: string;
	partial: boolean;
	detail_since?: string;
	partial_reason?: string;
	lost?: number;
}

export interface Total {
	value: number | null;
	reason?: string;
	running?: number;
	coverage?: number;
}

export interface Totals {
	cpu_seconds: number;
	events: Record<string, Total | undefined>;
	metrics: Record<string, Total | undefined>;
	throttled_seconds: Total;
	pressure_seconds: Total;
	steal_share: Total;
	short?: string;
}

export interface Row {
	[key: string]: unknown;
	function?: string;
	module?: string;
	time?: string;
	samples: number;
	share: number;
	cpu_seconds: number;
	kernel_share: number | null;
	metrics: Figures;
	"totals:exact"?: Totals;
	"function:source"?: { file: string | null; line: number | null };
}

export interface Latency {
	event: string;
	value: number | null;
	source: "calibration" | "fallback" | null;
	file?: string;
	other_cpu?: boolean;
}

export interface Report extends Answer {
	samples: number;
	cpu_seconds: number;
	inclusive: boolean;
	keys: string[];
	metrics: string[];
	definitions: Record<
		string,
		{ formulas: string[]; unit?: string; latencies?: Latency[] } | undefined
	>;
	total_rows: number;
	rows: Row[];
}

export type Values = (number | null)[];

export interface Timeline extends Answer {
	span: { since: string; until: string; seconds: number } | null;
	step_ns: number;
	times: string[];
	seconds: Values;
	cores: Values;
	series: { name: string | null; cpu_seconds: number; cores: Values }[];
	total_series: number;
}

export interface Flame extends Answer {
	samples: number;
	cpu_seconds: number;
	cut_stacks: number;
	frames_left_out: number;
	functions: { name: string; module: string; kernel: boolean }[];
	frames: { depth: number[]; function: number[]; cpu_us: number[] };
	metrics: Figures;
	figures: Record<string, { frames: number[]; values: Figure[] } | undefined>;
}

export interface Side {
	since: string;
	until: string;
	labels: string[];
	seconds: number | null;
	hosts: number | null;
	samples: number;
	cpu_seconds: number;
	cores: number | null;
	work?: number;
}

export interface Change {
	function: string;
	module: string;
	verdict: string;
	regression: boolean;
	change: Figure;
	cores_before: number | null;
	cores_after: number | null;
	share_before: number | null;
	share_after: number | null;
	metrics_before: Figures;
	metrics_after: Figures;
}

export interface Diff extends Answer {
	result: "regression" | "no_regression" | "too_little_data";
	reason?: string;
	notes: string[];
	per: "time" | "share" | "request";
	per_host: boolean;
	threshold: number;
	before: Side;
	after: Side;
	change: Figure;
	metrics: string[];
	total_rows: number;
	rows: Change[];
}

export interface Host {
	host: string;
	engine?: string;
	rate?: number;
	effective_rate?: number;
	cpus?: number;
	cpu_model?: string | null;
	agent_version?: string;
	last_seen?: string;
	overhead_percent?: number | null;
	budget?: { percent: number | null };
	memory?: { resident_bytes: number | null; limit_bytes: number | null };
	shed?: string[];
	over_budget?: boolean;
	paused?: boolean;
	batches_lost: number;
	batches_waiting: number | null;
	drops: Record<string, number> | null;
	silent: boolean | null;
	skewed: boolean | null;
	clock_skew_seconds: number | null;
}

export interface Fleet extends Answer {
	hosts: Host[];
	other_hosts: Host[];
	agent_upgrades?: {
		version: string;
		previous: string;
		compared: number;
		cost_ratio: number | null;
		costlier: boolean;
	}[];
	cross_checks: { cpu_model: string | null; compared: number; disagreed: number }[] | null;
}

export interface Overhead extends Answer {
	total_percent: number | null;
	budget: { percent: number | null };
	losses: Record<string, number>;
	kinds: { kind: string; percent: number; method: string }[];
	steps: { time: string; host: string; action: string; subject: string; reason: string }[];
}

export interface Labels extends Answer {
	labels: Record<string, string[]>;
}

/** The canaries of a stage, or the other hosts. */
export interface Party extends Record<
	"hosts" | "cut" | "losing" | "grown" | "restarted" | "silent",
	number
> {
	before_percent: number | null;
	overhead_percent: number | null;
	busy_percent: number | null;
	resident_bytes: number | null;
}

export interface Stage {
	stage: number;
	began: string;
	canaries?: Party;
	others?: Party;
}

export interface Pushed {
	version: number;
	state: string;
	current: boolean;
	reason: string | null;
	pushed: string;
	expires: string | null;
	token: string;
	client: string;
	selector: string[];
	changes: ({ setting: string } & Record<"before" | "after", string | string[] | null>)[];
	plan: { stages: unknown[]; bake_seconds: number; max_overhead_percent: number } | null;
	stage: number | null;
	stages: Stage[];
	series?: { time: string; canaries_percent: number | null; others_percent: number | null }[];
	hosts: Record<"selected" | "applied" | "refused" | "waiting", number> | null;
}

export interface Config {
	latest: number;
	current: Pushed[];
	total_hosts: number;
	hosts: {
		host: string;
		state: string;
		config_version: number | null;
		canary: boolean;
		refused: { version: number; reason: string }[];
		overridden: { setting: string }[];
	}[];
}

/** A report's file has one answer under each name. */
export interface Answers {
	report: Report;
	trend: Report;
	services: Report;
	timeline: Timeline;
	flame: Flame;
	diff: Diff;
	fleet: Fleet;
	overhead: Overhead;
	labels: Labels;
	config: Config;
	"config/history": { versions: Pushed[] };
}

/** Keys come from users, and may be named like `constructor`. */
export function own<T>(record: Record<string, T>, key: string): T | undefined {
	return Object.hasOwn(record, key) ? record[key] : undefined;
}
