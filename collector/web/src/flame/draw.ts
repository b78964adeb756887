// Laying out and drawing only the frames that are wide enough to see.
import { printable } from "../data/format";
import type { Tree } from "./tree";

export const ROW = 20;
const NARROWEST = 0.5;
const LETTER = 6.7;
/** Browsers refuse a canvas beyond about 32,000 pixels, and screens have up to three to a point. */
const MOST_ROWS = 500;
const INK = "#161a23";

export interface Box {
	frame: number;
	x: number;
	y: number;
	width: number;
}

/** The zoomed frame fills the width, under its callers. */
export function layOut(tree: Tree, zoomed: number, width: number): Box[] {
	const scale = width / tree.width[zoomed];
	const skipped = Math.max(0, tree.depth[zoomed] - 20);
	const y = (frame: number) => (tree.depth[frame] - skipped) * ROW;
	const boxes = [];

	for (let i = tree.caller[zoomed]; i >= 0 && y(i) >= 0; i = tree.caller[i]) {
		boxes.push({ frame: i, x: 0, y: y(i), width });
	}
	for (let i = zoomed; i < tree.end[zoomed];) {
		if (tree.width[i] * scale >= NARROWEST && y(i) < MOST_ROWS * ROW) {
			boxes.push({
				frame: i,
				x: (tree.left[i] - tree.left[zoomed]) * scale,
				y: y(i),
				width: tree.width[i] * scale,
			});
			i++;
		} else i = tree.end[i];
	}
	return boxes;
}

export interface Look {
	fill: (frame: number) => string;
	isFaint: (frame: number) => boolean;
	faintInk: string;
}

export function draw(
	canvas: HTMLCanvasElement,
	tree: Tree,
	boxes: Box[],
	width: number,
	look: Look,
): void {
	const height = boxes.reduce((most, box) => Math.max(most, box.y), 0) + ROW;
	canvas.width = width * devicePixelRatio;
	canvas.height = height * devicePixelRatio;
	canvas.style.height = `${height}px`;

	const ctx = canvas.getContext("2d")!;
	ctx.scale(devicePixelRatio, devicePixelRatio);
	ctx.font = "11px ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace";
	ctx.textBaseline = "middle";
	for (const { frame, x, y, width } of boxes) {
		const isFaint = look.isFaint(frame);
		const letters = Math.floor((width - 8) / LETTER);
		ctx.globalAlpha = isFaint ? 0.25 : 1;
		ctx.fillStyle = look.fill(frame);
		ctx.fillRect(x, y, width > 2 ? width - 1 : width, ROW - 1);
		if (letters < 3) continue;

		const name = printable(tree.function(frame).name);
		ctx.globalAlpha = 1;
		ctx.fillStyle = isFaint ? look.faintInk : INK;
		ctx.fillText(
			name.length > letters ? `${name.slice(0, letters - 1)}…` : name,
			x + 4,
			y + ROW / 2,
			width - 8,
		);
	}
}
