// Series over a timeline's steps. Dragging across one narrows the range.
import { useEffect, useRef } from "preact/hooks";
import uPlot from "uplot";
import type { Timeline, Values } from "../data/answers";
import { saved } from "../data/ask";
import { number, printable } from "../data/format";
import { go, type Place } from "../data/place";
import { useWidth } from "./hooks";
import { colour, useTheme } from "./theme";

export interface Line {
	label: string;
	values: Values;
}

interface Props {
	place: Place;
	timeline: Pick<Timeline, "times" | "step_ns">;
	lines: Line[];
	/** The interval around the first line. */
	band?: [Values, Values];
	/** A time to draw a rule at. */
	mark?: string;
	/** Its range is not the selection's. */
	fixed?: boolean;
}

const toDate = (seconds: number) => new Date(seconds * 1000);
const toSeconds = (time: string) => Date.parse(time) / 1000;

function tick(seconds: number, step: number): string {
	const date = toDate(seconds);
	if (step >= 86400) return date.toLocaleDateString("en-GB", { day: "numeric", month: "short" });
	const time = date.toLocaleTimeString("en-GB").slice(0, step < 60 ? 8 : 5);
	return step < 1 ? `${time}.${Math.round(date.getMilliseconds() / 100)}` : time;
}

function drawMark(plot: uPlot, time: string): void {
	const { ctx, bbox } = plot;
	ctx.fillStyle = colour("bad");
	for (let y = 0; y < bbox.height; y += 8 * devicePixelRatio) {
		ctx.fillRect(
			plot.valToPos(toSeconds(time), "x", true),
			bbox.top + y,
			devicePixelRatio,
			4 * devicePixelRatio,
		);
	}
}

function options({ place, lines, band, mark, fixed }: Props, width: number): uPlot.Options {
	const axis = {
		stroke: colour("muted"),
		grid: { stroke: colour("line"), width: 1 },
		ticks: { show: false },
	};
	const value = (_: uPlot, v: number | null) => number(v);
	const edge = { width: 0, points: { show: false }, value, class: "edge" };
	const select = (plot: uPlot) => {
		const at = (x: number) => toDate(plot.posToVal(plot.select.left + x, "x")).toISOString();
		if (plot.select.width > 5) go(place.with({ since: at(0), until: at(plot.select.width) }));
	};
	return {
		width,
		height: 170,
		cursor: { y: false, drag: { x: !saved && !fixed, setScale: false } },
		scales: { y: { range: (_, low, high) => [Math.min(low, 0), high > 0 ? high * 1.1 : 1] } },
		axes: [
			{
				...axis,
				size: 28,
				space: 90,
				values: (_, ticks, _axis, _space, step) => ticks.map((t) => tick(t, step)),
			},
			{
				...axis,
				size: 48,
				values: (_, ticks) => ticks.map((t) => (t < 1e4 ? `${+t.toPrecision(4)}` : number(t))),
			},
		],
		series: [
			{ label: "At", value: (_, t) => (t == null ? "–" : toDate(t).toLocaleString("en-GB")) },
			...lines.map(({ label, values }, i) => {
				const stroke = colour(`series-${i}`);
				const fill = i || band ? undefined : `${stroke}1f`;
				return {
					label: printable(label).replace(/^(.{24}).{2,}$/u, "$1…"),
					stroke,
					fill,
					width: i ? 1.5 : 2,
					value,
					// A step between two unknown ones has no line.
					points: { size: 4, fill: stroke, show: values.slice(1, -1).includes(null) },
				};
			}),
			...(band ? [edge, edge] : []),
		],
		bands: band && [
			{ series: [lines.length + 2, lines.length + 1], fill: `${colour("series-0")}30` },
		],
		hooks: { setSelect: [select], draw: [(plot) => mark && drawMark(plot, mark)] },
	};
}

export function Chart(props: Props) {
	const box = useRef<HTMLDivElement>(null);
	const [width, theme] = [useWidth(box), useTheme()];
	const { timeline, lines, band = [] } = props;
	const middles = timeline.times.map((time) => toSeconds(time) + timeline.step_ns / 2e9);
	const data: uPlot.AlignedData = [middles, ...lines.map((line) => line.values), ...band];

	useEffect(() => {
		const plot = width ? new uPlot(options(props, width), data, box.current!) : undefined;
		return () => plot?.destroy();
	}, [width, theme, props.place, JSON.stringify([data, props.mark])]);
	return <div class="chart" ref={box} />;
}
