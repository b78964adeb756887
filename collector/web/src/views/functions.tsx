// Where the time goes: cores over time, the busiest services, and the table of functions.
import { useMemo } from "preact/hooks";
import type { Report, Row, Timeline } from "../data/answers";
import { saved, useAnswer } from "../data/ask";
import { waitsFor } from "../data/causes";
import { clock, number, percent, plural, printable, range, signed } from "../data/format";
import { usePeriod, type Period } from "../data/period";
import type { Place } from "../data/place";
import { findShift, findSuccession, identity, Trend } from "../data/series";
import { Chart } from "../parts/chart";
import { Choice, matches, Search, Toggle } from "../parts/controls";
import { Bar, Latencies, metricColumns, Name, Spark, Unmeasured } from "../parts/figures";
import { Await, Card, Caveats, NoSamples, Notice } from "../parts/notices";
import { Table, type Column } from "../parts/table";
import { ExactTotals } from "./totals";

const MOST_ROWS = "2000";
const TREND_ROWS = "50";
const LINES = 4;
const GROUPINGS = [
	"function",
	"leaf",
	"module",
	"service",
	"host",
	"process",
	"thread",
	"container",
	"cpu_model",
];

interface Props {
	place: Place;
	timeline: Timeline;
}

function Hints({ place, timeline }: Props) {
	const { since, until } = timeline;
	const versions = useAnswer(
		"timeline",
		place.get("service") ? { ...place.selection, since, until, by: "version" } : undefined,
	);
	const pair = versions.answer && findSuccession(versions.answer);
	const shift = findShift(timeline.cores);
	const at = shift && timeline.times[shift.index];
	if (!pair && !at) return null;

	return (
		<div class="hint">
			<span>
				{shift &&
					`CPU ${shift.after > shift.before ? "rose" : "fell"} from ${number(shift.before)} to ${number(shift.after)} cores at about ${clock(at!)}. `}
				{pair && printable(`Version ${pair[1]} came after ${pair[0]}.`)}
			</span>
			{at && (
				<a
					class="button primary"
					href={place.to("compare", {
						since: timeline.span!.since,
						until: timeline.span!.until,
						at,
					})}
				>
					What changed?
				</a>
			)}
			{pair && (
				<a
					class="button"
					href={place.to("compare", {
						since,
						until,
						"before-label": `version=${pair[0]}`,
						"after-label": `version=${pair[1]}`,
					})}
				>
					Compare versions
				</a>
			)}
		</div>
	);
}

function Services({ place, timeline }: Props) {
	type Series = Timeline["series"][number];
	const shiftOf = (s: Series) => {
		const shift = findShift(s.cores);
		return shift && { ...shift, change: shift.after / shift.before - 1 };
	};
	const columns: Column<Series>[] = [
		{
			title: "Service",
			kind: "name",
			rank: (s) => s.name,
			cell: (s) => (
				<Name
					name={s.name ?? "none"}
					href={s.name && !saved ? place.with({ service: s.name }) : undefined}
				/>
			),
		},
		{
			title: "Cores",
			rank: (s) => s.cpu_seconds,
			cell: (s) => number(s.cpu_seconds / timeline.span!.seconds),
		},
		{ title: "Trend", minor: true, cell: (s) => <Spark values={s.cores} /> },
		{
			title: "Shift",
			hint: "The clearest change of level in this range",
			rank: (s) => shiftOf(s)?.change,
			cell(s) {
				const shift = shiftOf(s);
				return (
					shift && (
						<span class={shift.change > 0 ? "badge bad" : "badge good"}>
							{shift.before ? signed(shift.change) : "started"}
						</span>
					)
				);
			},
		},
	];
	return (
		<Card title="Services">
			<Table
				place={place}
				param="sort-services"
				columns={columns}
				rows={timeline.series}
				page={5}
			/>
		</Card>
	);
}

function nameOf(place: Place, report: Report, row: Row) {
	const [key, ...others] = report.keys;
	const text = (key: string) => [(row[key] as string | string[] | null) ?? "none"].flat().join(";");
	const isCode = key === "function" || key === "leaf";
	const inclusive = report.inclusive ? "true" : null;
	const href = isCode
		? place.to("function", { name: text(key), module: row.module, inclusive })
		: saved || key === "module" || row[key] == null
			? undefined
			: place.with({ ...place.narrowed(key, text(key)), by: null });
	return <Name href={href} name={text(key)} aside={others.map(text).join(", ")} />;
}

function Rows({ place, timeline, report, trend }: Props & { report: Report; trend?: Trend }) {
	const rows = report.rows.filter((row) => matches(place, ...report.keys.map((key) => row[key])));
	const most = Math.max(...report.rows.slice(0, 1000).map((row) => row.share));
	const cause = (row: Row) => waitsFor(row.metrics)[0]?.replace(/(,| \().*/, "");
	const columns: Column<Row>[] = [
		{
			title: report.keys[0],
			kind: "name",
			rank: (row) => [row[report.keys[0]]].join(),
			cell: (row) => nameOf(place, report, row),
		},
		{
			title: "Cores",
			rank: (row) => row.share,
			cell: (row) => number(row.cpu_seconds / timeline.span!.seconds),
		},
		{
			title: "Share",
			minor: true,
			rank: (row) => row.share,
			cell: (row) => <Bar share={row.share / most}>{percent(row.share)}</Bar>,
		},
		{
			title: "Trend",
			minor: true,
			cell: (row) => <Spark values={trend?.cores(identity(row, report.keys)) ?? []} />,
		},
		{
			title: "Kernel",
			hint: "Of its time, how much the kernel worked for it",
			minor: true,
			rank: (row) => row.kernel_share,
			cell: (row) => percent(row.kernel_share, 0),
		},
		...metricColumns(report, report.rows),
	];
	if (report.rows.some(cause))
		columns.push({ title: "Waits for", kind: "text", minor: true, rank: cause, cell: cause });

	return (
		<>
			{rows.length ? (
				<Table place={place} param="sort" columns={columns} rows={rows} />
			) : (
				<Notice title="No row has that in its name" />
			)}
			<p class="note">
				{plural(report.samples, "sample")}.
				{report.total_rows > report.rows.length &&
					` These are the busiest ${report.rows.length} of ${plural(report.total_rows, "row")}.`}{" "}
				Small figures are 95% intervals. ~ is blurred, * is partial or mixed, and ! means that the
				estimators disagree.
			</p>
			<Unmeasured metrics={report.metrics} rows={report.rows.map((row) => row.metrics)} />
			<Latencies report={report} />
			<Caveats answer={report} />
		</>
	);
}

function Functions({ place, timeline, period }: Props & { period: Period }) {
	const by = place.get("by") ?? "function";
	const question = place.pick("by", "inclusive");
	const report = useAnswer("report", { ...period.fixed, ...question, limit: MOST_ROWS });
	const stepped = useAnswer("trend", { ...period.stepped, ...question, limit: TREND_ROWS });
	const trend = useMemo(
		() => stepped.answer && new Trend(stepped.answer, timeline),
		[stepped.answer, timeline],
	);
	const tools = (
		<>
			{!saved && (
				<Choice
					place={place}
					param="by"
					label="By"
					value={by}
					choices={[...new Set([...GROUPINGS, by])].map((key) => [key, key])}
				/>
			)}
			{!saved && <Toggle place={place} param="inclusive" label="With callees" />}
			<Search place={place} param="q" label="Search" />
		</>
	);
	return (
		<Card title="Functions" tools={tools}>
			<Await on={report}>
				{(answer) => <Rows place={place} timeline={timeline} report={answer} trend={trend} />}
			</Await>
			{stepped.failure && report.answer && (
				<p class="caveat">No trends: {stepped.failure.message}</p>
			)}
		</Card>
	);
}

function Usage({ place, timeline }: Props) {
	const { series, cores, span } = timeline;
	const named = series
		.slice(0, LINES)
		.map(({ name, cores }) => ({ label: name ?? "none", values: cores }));
	const shift = findShift(cores);
	return (
		<Card title="Cores" tools={<span class="note">Data from {range(span!)}</span>}>
			<Chart
				place={place}
				timeline={timeline}
				lines={series.length > 1 ? [{ label: "all", values: cores }, ...named] : named}
				mark={shift && timeline.times[shift.index]}
			/>
			{!saved && <Hints place={place} timeline={timeline} />}
		</Card>
	);
}

export function FunctionsView({ place }: { place: Place }) {
	const period = usePeriod(place);
	return (
		<Await on={period}>
			{(timeline) =>
				timeline.span ? (
					<>
						<div class={timeline.series.length > 1 ? "split" : ""}>
							<Usage place={place} timeline={timeline} />
							{timeline.series.length > 1 && <Services place={place} timeline={timeline} />}
						</div>
						<ExactTotals place={place} period={period} />
						<Functions place={place} timeline={timeline} period={period} />
					</>
				) : (
					<NoSamples place={place} answer={timeline} />
				)
			}
		</Await>
	);
}
