// A flame graph with zoom and search, by pointer or by keyboard.
import { useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { number, percent } from "../data/format";
import { go, type Place } from "../data/place";
import { matches } from "../parts/controls";
import { Name } from "../parts/figures";
import { useWidth } from "../parts/hooks";
import { colour } from "../parts/theme";
import { draw, layOut, ROW, type Box } from "./draw";
import type { Paint } from "./paint";
import type { Tree } from "./tree";

interface Props {
	place: Place;
	tree: Tree;
	paint: Paint;
}

const KEYS = "Click or Enter zooms, arrows move, O opens the function, Esc zooms out.";

function moved(tree: Tree, boxes: Box[], from: Box, key: string): Box | undefined {
	const row = boxes.filter((box) => box.y === from.y);
	const callees = boxes.filter((box) => tree.caller[box.frame] === from.frame);
	if (key === "ArrowLeft") return row[row.indexOf(from) - 1];
	if (key === "ArrowRight") return row[row.indexOf(from) + 1];
	if (key === "ArrowDown") return callees.sort((a, b) => b.width - a.width)[0];
	return key === "ArrowUp" ? boxes.find((box) => box.frame === tree.caller[from.frame]) : undefined;
}

function pageOf({ place, tree }: Props, frame: number): string | undefined {
	const { name, module } = tree.function(frame);
	return frame ? place.to("function", { name, module, inclusive: "true" }) : undefined;
}

function Details(props: Props & { frame: number }) {
	const { tree, paint, frame } = props;
	const { name, module } = tree.function(frame);
	return (
		<div class="details" aria-live="polite">
			<Name href={pageOf(props, frame)} name={name} aside={module} />
			<span>
				{percent(tree.width[frame] / tree.width[0])} of the time, {number(tree.width[frame] / 1e6)}{" "}
				CPU seconds. {paint.describe(frame)}
			</span>
		</div>
	);
}

function Legend({ paint, found }: { paint: Paint; found?: number }) {
	return (
		<div class="legend">
			{paint.legend.map((part) =>
				typeof part === "string" ? (
					<span>{part}</span>
				) : (
					<span class="ramp">
						{part.map((background) => (
							<i style={{ background }} />
						))}
					</span>
				),
			)}
			{found != null && <strong role="status">{percent(found)} of the time matches</strong>}
			<span class="keys">{KEYS}</span>
		</div>
	);
}

function useSearch(place: Place, tree: Tree): { chosen?: boolean[]; found?: number } {
	return useMemo(() => {
		if (!place.get("q")) return {};
		const chosen = tree.flame.functions.map((f) => matches(place, f.name, f.module));
		return {
			chosen,
			found: tree.outermost(chosen).reduce((sum, i) => sum + tree.width[i], 0) / tree.width[0],
		};
	}, [tree, place.get("q")]);
}

export function Graph(props: Props) {
	const { place, tree, paint } = props;
	const canvas = useRef<HTMLCanvasElement>(null);
	const width = useWidth(canvas);
	const zoomed = useMemo(() => tree.follow(place.all("zoom")), [tree, place]);
	const boxes = useMemo(() => layOut(tree, zoomed, width), [tree, zoomed, width]);
	const { chosen, found } = useSearch(place, tree);
	const [pointed, point] = useState<number>();
	const at =
		boxes.find((box) => box.frame === pointed) ?? boxes.find((box) => box.frame === zoomed);

	useLayoutEffect(() => {
		const isFaint = (i: number) => (chosen ? !chosen[tree.flame.frames.function[i]] : i < zoomed);
		if (!width) return;
		draw(canvas.current!, tree, boxes, width, {
			fill: paint.fill,
			isFaint,
			faintInk: colour("muted"),
		});
		performance.mark("flame drawn", { detail: boxes.length });
	}, [boxes, paint, chosen]);

	const zoom = (frame?: number) => frame != null && go(place.with({ zoom: tree.path(frame) }));
	const under = ({ offsetX: x, offsetY: y }: MouseEvent) =>
		boxes.find((b) => x >= b.x && x < b.x + b.width && y >= b.y && y < b.y + ROW)?.frame;
	const press = (event: KeyboardEvent) => {
		if (!at || event.ctrlKey || event.altKey || event.metaKey) return;
		if (event.key.startsWith("Arrow")) event.preventDefault();
		if (event.key === "Enter" || event.key === "Escape") zoom(event.key === "Enter" ? at.frame : 0);
		if (event.key.toLowerCase() === "o" && at.frame) go(pageOf(props, at.frame)!);
		point(moved(tree, boxes, at, event.key)?.frame ?? at.frame);
	};

	return (
		<>
			<Legend paint={paint} found={found} />
			<Details {...props} frame={at?.frame ?? zoomed} />
			<div class="flame">
				<canvas
					ref={canvas}
					tabIndex={0}
					role="application"
					aria-label={`Flame graph. ${KEYS}`}
					onMouseMove={(event) => point(under(event) ?? pointed)}
					onMouseLeave={() => point(undefined)}
					onClick={(event) => zoom(under(event))}
					onKeyDown={press}
				/>
				{at && (
					<div class="cursor" style={{ left: at.x, top: at.y, width: at.width, height: ROW - 1 }} />
				)}
			</div>
		</>
	);
}
