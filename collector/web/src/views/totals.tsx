// What agents counted exactly for each service, beside the estimates, and what kept it off the CPU.
import { own, type Row, type Total, type Totals } from "../data/answers";
import { saved, useAnswer } from "../data/ask";
import { number, percent, printable } from "../data/format";
import type { Period } from "../data/period";
import type { Place } from "../data/place";
import { Name, Value } from "../parts/figures";
import { Card } from "../parts/notices";
import { Table, type Column } from "../parts/table";

const MOST_ROWS = "200";

type Counted = Row & { exact: Totals };

function Amount({ total, show = number }: { total?: Total; show?: (value: number) => string }) {
	if (total?.value == null)
		return (
			<span class="unknown" title={total?.reason}>
				–
			</span>
		);
	const known = (total.coverage ?? 1) * (total.running ?? 1);
	return known < 1 ? (
		<span title={`From ${percent(known, 0)} of its time.`}>*{show(total.value)}</span>
	) : (
		<span>{show(total.value)}</span>
	);
}

function amounts(
	title: string,
	pick: (exact: Totals) => Total | undefined,
	more: Partial<Column<Counted>> & { show?: (value: number) => string } = {},
): Column<Counted> {
	return {
		title,
		rank: (row) => pick(row.exact)?.value,
		cell: (row) => <Amount total={pick(row.exact)} show={more.show} />,
		...more,
	};
}

function columnsOf(place: Place, rows: Counted[]): Column<Counted>[] {
	const names = (part: "metrics" | "events") => [
		...new Set(rows.flatMap((row) => Object.keys(row.exact[part]))),
	];
	const service = (row: Row) => row.service as string | null;
	const seconds = (value: number) => `${number(value)} s`;
	return [
		{
			title: "Service",
			kind: "name",
			rank: service,
			cell: (row) => (
				<Name
					name={service(row) ?? "none"}
					href={service(row) && !saved ? place.with({ service: service(row) }) : undefined}
				/>
			),
		},
		{
			title: "CPU",
			rank: (row) => row.exact.cpu_seconds,
			cell: ({ exact }) => `${exact.short ? "*" : ""}${seconds(exact.cpu_seconds)}`,
		},
		{ title: "CPU, sampled", minor: true, cell: (row) => seconds(row.cpu_seconds) },
		amounts("Throttled", (exact) => exact.throttled_seconds, {
			hint: "The time in which a CPU limit held its cgroup back",
			show: seconds,
		}),
		amounts("Pressure", (exact) => exact.pressure_seconds, {
			hint: "The time in which some task of its cgroup waited for a CPU",
			show: seconds,
			minor: true,
		}),
		amounts("Steal", (exact) => exact.steal_share, {
			hint: "Of its hosts' busy time, what the hypervisor took",
			show: (share) => percent(share),
			minor: true,
		}),
		...names("metrics").flatMap((name) => [
			amounts(name, (exact) => own(exact.metrics, name), { minor: true }),
			{
				title: `${name}, sampled`,
				minor: true,
				cell: (row: Counted) => <Value figure={own(row.metrics, name)} />,
			},
		]),
		...names("events").map((name) =>
			amounts(name, (exact) => own(exact.events, name), {
				minor: true,
				show: (count) => count.toLocaleString("en"),
			}),
		),
	];
}

/** Nothing, unless some agent has sent totals. */
export function ExactTotals({ place, period }: { place: Place; period: Period }) {
	const { answer } = useAnswer("services", { ...period.fixed, by: "service", limit: MOST_ROWS });
	const rows = (answer?.rows ?? []).flatMap((row) => {
		const exact = row["totals:exact"];
		return exact ? [{ ...row, exact }] : [];
	});
	const shortfalls = new Set(rows.flatMap((row) => row.exact.short ?? []));
	if (!rows.length) return null;

	return (
		<Card title="Exact totals">
			<Table
				place={place}
				param="sort-totals"
				columns={columnsOf(place, rows)}
				rows={rows}
				page={5}
			/>
			<p class="note">
				A throttled service is slow with an unchanged profile. * is from only part of its time
				{printable([...shortfalls].map((why) => `; ${why}`).join(""))}.
			</p>
		</Card>
	);
}
