// One function: what it waits for, over time, across the fleet, and among its neighbours.
import { useMemo } from "preact/hooks";
import type { Flame, Report, Row, Timeline } from "../data/answers";
import { saved, useAnswer } from "../data/ask";
import { explain } from "../data/causes";
import { number, percent, plural, printable } from "../data/format";
import { usePeriod, type Period } from "../data/period";
import type { Changes, Place } from "../data/place";
import { identity, Trend } from "../data/series";
import { neighbours, Tree, type Neighbour } from "../flame/tree";
import { Chart } from "../parts/chart";
import { Toggle } from "../parts/controls";
import {
	Bar,
	measured,
	metricColumns,
	Name,
	remarks,
	Tile,
	Unmeasured,
	Value,
} from "../parts/figures";
import { Await, Card, Caveats, NoSamples, Notice } from "../parts/notices";
import { Table, type Column } from "../parts/table";

const MOST_CHARTS = 7;
const SPREADS = [
	["host", "host"],
	["version", "version"],
	["cpu_model", "CPU model"],
];

interface Subject {
	place: Place;
	period: Period;
	timeline: Timeline;
	question: Changes;
	/** Functions of other modules may have its name. */
	isIt: (row: Row) => boolean;
}

function Summary({ timeline, report, row }: { timeline: Timeline; report: Report; row: Row }) {
	const source = row["function:source"];
	return (
		<>
			<p class="cause">{explain(row.metrics, row.kernel_share)}</p>
			<dl class="tiles">
				<Tile title="Cores" note={plural(row.samples, "sample")}>
					{number(row.cpu_seconds / timeline.span!.seconds)}
				</Tile>
				<Tile title="Share" note="of the selection">
					{percent(row.share)}
				</Tile>
				<Tile title="Kernel" note="of its own time">
					{percent(row.kernel_share, 0)}
				</Tile>
				{measured(report.metrics, [row.metrics]).map((metric) => (
					<Tile title={metric} note={remarks(row.metrics[metric]!).join(" ")}>
						<Value figure={row.metrics[metric]} />
					</Tile>
				))}
			</dl>
			{source?.file && (
				<p class="note">
					Defined at{" "}
					<code>
						{printable(source.file)}:{source.line}
					</code>
				</p>
			)}
			<Unmeasured metrics={report.metrics} rows={[row.metrics]} />
			<Caveats answer={report} />
		</>
	);
}

function OverTime({ place, period, timeline, question, row }: Subject & { row: Row }) {
	const asked = useAnswer("trend", { ...period.stepped, ...question });
	const charts = (report: Report) => {
		const [trend, id] = [new Trend(report, timeline), identity(row, report.keys)];
		const metrics = measured(report.metrics, [row.metrics]).slice(0, MOST_CHARTS);
		return [
			<Card title="Cores over time">
				<Chart
					place={place}
					timeline={timeline}
					lines={[{ label: "cores", values: trend.cores(id) }]}
				/>
			</Card>,
			...metrics.map((metric) => {
				const [values, low, high] = (["value", "low", "high"] as const).map((field) =>
					trend.metric(id, metric, field),
				);
				return (
					<Card title={`${metric} over time`}>
						{values.some((value) => value != null) ? (
							<Chart
								place={place}
								timeline={timeline}
								lines={[{ label: metric, values }]}
								band={[low, high]}
							/>
						) : (
							<p class="note">No single step has enough of its samples.</p>
						)}
					</Card>
				);
			}),
		];
	};
	return (
		<div class="pairs">
			<Await on={asked}>{charts}</Await>
		</div>
	);
}

function Across({
	place,
	period,
	timeline,
	question,
	isIt,
	label,
	noun,
}: Subject & { label: string; noun: string }) {
	const asked = useAnswer("report", { ...period.fixed, ...question, by: `function,${label}` });
	const table = (report: Report) => {
		const rows = report.rows.filter(isIt);
		const value = (row: Row) => row[label] as string | null;
		const columns: Column<Row>[] = [
			{
				title: noun,
				kind: "name",
				rank: value,
				cell: (row) => (
					<Name
						name={value(row) ?? "none"}
						href={value(row) ? place.with(place.narrowed(label, value(row)!)) : undefined}
					/>
				),
			},
			{
				title: "Cores",
				hint: "Averaged over the whole range",
				rank: (row) => row.share,
				cell: (row) => number(row.cpu_seconds / timeline.span!.seconds),
			},
			...metricColumns(report, rows),
		];
		return <Table place={place} param={`sort-${label}`} columns={columns} rows={rows} page={8} />;
	};
	return (
		<Card title={`Across ${noun}s`}>
			{" "}
			{asked.failure?.message.includes("no sample has the label") ? (
				<p class="note">
					No sample has the label {label}. Give it with the agent's --label or --env-label.
				</p>
			) : (
				<Await on={asked}>{table}</Await>
			)}
		</Card>
	);
}

function Neighbours({ place, flame, module }: { place: Place; flame: Flame; module?: string }) {
	const name = place.get("name") ?? "";
	const lists = useMemo(() => neighbours(new Tree(flame), name, module), [flame, name, module]);
	const columns: Column<Neighbour>[] = [
		{
			title: "Function",
			kind: "name",
			cell: (n) => (
				<Name
					name={n.name}
					aside={n.module}
					href={place.to("function", { name: n.name, module: n.module, inclusive: "true" })}
				/>
			),
		},
		{
			title: "Share",
			hint: "Of this function's time, with its callees",
			cell: (n) => <Bar share={n.share}>{percent(n.share)}</Bar>,
		},
	];
	return (
		<>
			{["Callers", "Callees"].map((title, i) => (
				<Card title={title}>
					{lists[i].length ? (
						<Table place={place} param={title} columns={columns} rows={lists[i]} page={8} />
					) : (
						<p class="note">None in any sample.</p>
					)}
				</Card>
			))}
		</>
	);
}

function Page({ place, period, timeline }: Omit<Subject, "question" | "isIt">) {
	const name = place.get("name") ?? "";
	const question = { function: name, inclusive: place.get("inclusive") };
	const asked = useAnswer("report", { ...period.fixed, ...question });
	const row = asked.answer?.rows.find(
		(row) => row.function === name && row.module === (place.get("module") ?? row.module),
	);
	const module = place.get("module") ?? row?.module;
	const subject = {
		place,
		period,
		timeline,
		question,
		isIt: (other: Row) => other.function === name && other.module === module,
	};
	const stacks = useAnswer("flame", { ...period.fixed, focus: name, metric: "" });

	return (
		<>
			<section class="card">
				<header>
					<h1>
						<Name name={name} aside={module} />
					</h1>
					<div class="tools">
						{!saved && <Toggle place={place} param="inclusive" label="With callees" />}
						<a class="button" href={place.to("flame", saved ? { q: name } : { focus: name })}>
							Its stacks
						</a>
					</div>
				</header>
				<Await on={asked}>
					{(report) =>
						row ? (
							<Summary timeline={timeline} report={report} row={row} />
						) : (
							<Notice title="No time of its own in this selection">
								<p>
									It may only call others, or be the kernel's work for another function, or not have
									run.
								</p>
								<Caveats answer={report} />
							</Notice>
						)
					}
				</Await>
			</section>
			{row && <OverTime {...subject} row={row} />}
			<div class="pairs">
				<Await on={stacks}>
					{(flame) => <Neighbours place={place} flame={flame} module={module} />}
				</Await>
			</div>
			{row &&
				!saved &&
				SPREADS.map(([label, noun]) => <Across {...subject} label={label} noun={noun} />)}
		</>
	);
}

export function FunctionView({ place }: { place: Place }) {
	const period = usePeriod(place);
	if (!place.get("name"))
		return (
			<Notice title="The address names no function">
				<a href={place.to("functions")}>Choose one</a>
			</Notice>
		);
	return (
		<Await on={period}>
			{(timeline) =>
				timeline.span ? (
					<Page place={place} period={period} timeline={timeline} />
				) : (
					<NoSamples place={place} answer={timeline} />
				)
			}
		</Await>
	);
}
