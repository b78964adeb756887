// Single figures, as cells and tiles.
import type { ComponentChildren } from "preact";
import {
	own,
	type Figure,
	type Figures,
	type Report,
	type Row,
	type Values,
} from "../data/answers";
import { number, percent, printable } from "../data/format";
import type { Column } from "./table";

export function remarks(figure: Figure): string[] {
	const check = figure.cross_check;
	return [
		figure.estimator === "events" ? "From event samples." : "From windows.",
		figure.blurred && "Blurred by its neighbours, so only a hint.",
		figure.coverage != null && `From ${percent(figure.coverage, 0)} of its time.`,
		(figure.core_types || figure.formulas) && "From unlike cores or formulas together.",
		check &&
			!check.agrees &&
			`The estimators disagree: ${check.estimator} give ${number(check.value)}.`,
	].filter((remark) => typeof remark === "string");
}

export const interval = (figure: Figure) => `${number(figure.low)}–${number(figure.high)}`;

export function Value({ figure, brief }: { figure?: Figure; brief?: boolean }) {
	if (figure?.value == null)
		return (
			<span class="unknown" title={figure?.reason}>
				–
			</span>
		);
	const said = remarks(figure);
	const mark =
		figure.cross_check?.agrees === false ? "!" : figure.blurred ? "~" : said.length > 1 ? "*" : "";
	return (
		<span
			class={figure.blurred ? "figure blurred" : "figure"}
			title={`95% interval ${interval(figure)}. ${said.join(" ")}`}
		>
			<b>
				{mark}
				{number(figure.value)}
			</b>
			{!brief && <small>{interval(figure)}</small>}
		</span>
	);
}

/** Those of the metrics that any row has a value for. */
export function measured(metrics: string[], rows: Figures[]): string[] {
	return metrics.filter((metric) => rows.some((row) => own(row, metric)?.value != null));
}

export function metricColumns(report: Report, rows: Row[]): Column<Row>[] {
	return measured(
		report.metrics,
		rows.map((row) => row.metrics),
	).map((metric) => {
		const { formulas = [], unit } = own(report.definitions, metric) ?? {};
		return {
			title: unit ? `${metric}, ${unit}` : metric,
			hint: formulas.join("\n"),
			rank: (row) => row.metrics[metric]?.value,
			cell: (row) => <Value figure={row.metrics[metric]} />,
		};
	});
}

/** Why the other metrics have no column, going by the first row. */
export function Unmeasured({ metrics, rows }: { metrics: string[]; rows: Figures[] }) {
	const known = new Set(measured(metrics, rows));
	const byReason = new Map<string, string[]>();
	for (const metric of metrics.filter((metric) => !known.has(metric))) {
		const reason = rows[0] && own(rows[0], metric)?.reason;
		if (reason) byReason.set(reason, [...(byReason.get(reason) ?? []), metric]);
	}
	return (
		<>
			{[...byReason].map(([reason, names]) => (
				<p class="note">
					No {names.join(", ")}: {printable(reason)}.
				</p>
			))}
		</>
	);
}

/** Where the retirement latencies in the metrics came from. */
export function Latencies({ report }: { report: Report }) {
	const notes = Object.entries(report.definitions).flatMap(([metric, definition]) =>
		(definition?.latencies ?? [])
			.filter(({ source }) => source)
			.map(({ event, value, file, other_cpu }) =>
				value == null
					? `In ${metric}, ${event} has no known latency, so the formula took its fallback.`
					: `In ${metric}, ${event} takes ${number(value)} cycles, by ${file}${other_cpu ? ", which is from another CPU model" : ""}.`,
			),
	);
	return notes.length ? <p class="note">{printable(notes.join(" "))}</p> : null;
}

export function Name(props: { href?: string; name: string; aside?: string }) {
	const name = printable(props.name);
	return (
		<span class="named" title={name}>
			{props.href ? <a href={props.href}>{name}</a> : <span>{name}</span>}
			{props.aside && <small>{printable(props.aside)}</small>}
		</span>
	);
}

export function Bar(props: { share: number; tone?: string; children: ComponentChildren }) {
	return (
		<span class="meter">
			{props.children}
			<span class={`bar ${props.tone ?? ""}`}>
				<span style={{ width: percent(Math.min(props.share, 1)) }} />
			</span>
		</span>
	);
}

export function Spark({ values }: { values: Values }) {
	const top = Math.max(...values.map(Number)) || 1;
	const points = values.map((value, i) => {
		const pen = values[i - 1] == null ? "M" : "L";
		return value == null
			? ""
			: `${pen}${(100 * i) / (values.length - 1 || 1)},${21 - (19 * value) / top}`;
	});
	return (
		<svg class="spark" viewBox="0 0 100 22" role="img" aria-label="Cores over time">
			<path d={points.join("")} />
		</svg>
	);
}

export function Tile(props: { title: string; note?: string; children: ComponentChildren }) {
	return (
		<div class="tile">
			<dt>{props.title}</dt>
			<dd>{props.children}</dd>
			{props.note && <dd class="aside">{props.note}</dd>}
		</div>
	);
}
