// What a frame's colour says.
import type { Figure } from "../data/answers";
import { number, signed } from "../data/format";
import { interval, remarks } from "../parts/figures";
import type { Theme } from "../parts/theme";
import type { Tree } from "./tree";

export interface Paint {
	fill: (frame: number) => string;
	describe: (frame: number) => string;
	/** From left to right: words, and the colours between them. */
	legend: (string | string[])[];
}

/** All are light enough for the same dark text. */
const shade = (theme: Theme, hue: number, chroma: number, light: number) =>
	`oklch(${(light - (theme === "dark" ? 0.09 : 0)).toFixed(3)} ${chroma.toFixed(3)} ${Math.round(hue)})`;
const grey = (theme: Theme) => shade(theme, 260, 0.008, 0.9);
const STOPS = [0, 0.25, 0.5, 0.75, 1];

export function byModule(tree: Tree, theme: Theme): Paint {
	const hue = (module: string) =>
		130 + ([...module].reduce((h, c) => (h * 31 + c.charCodeAt(0)) % 997, 7) % 190);
	const kernel = shade(theme, 65, 0.09, 0.87);
	return {
		fill(frame) {
			const f = tree.function(frame);
			return !frame ? grey(theme) : f.kernel ? kernel : shade(theme, hue(f.module), 0.07, 0.87);
		},
		describe: () => "",
		legend: [
			"Modules",
			[150, 200, 250, 300].map((h) => shade(theme, h, 0.07, 0.87)),
			"Kernel",
			[kernel],
		],
	};
}

/** For these, less is worse. */
const GOOD = new Set(["ipc", "retiring"]);

export function byMetric(tree: Tree, metric: string, theme: Theme): Paint {
	const { frames, values } = tree.flame.figures[metric]!;
	const figures = new Map<number, Figure>(frames.map((frame, i) => [frame, values[i]]));
	// Slivers have wild figures, which must not set the scale.
	const known = values
		.filter((f, i) => f.value != null && tree.width[frames[i]] > tree.width[0] / 100)
		.map((f) => f.value!);
	const [low, high] = [Math.min(0, ...known), Math.max(0, ...known)];
	const heat = (share: number) => {
		const hot = GOOD.has(metric) ? 1 - share : share;
		return shade(theme, 200 - 175 * hot ** 0.5, 0.05 + 0.12 * hot, 0.9 - 0.17 * hot);
	};
	return {
		fill(frame) {
			const value = figures.get(frame)?.value;
			return value == null
				? grey(theme)
				: heat(Math.min(Math.max((value - low) / (high - low || 1), 0), 1));
		},
		describe(frame) {
			const figure = figures.get(frame);
			if (figure?.value == null) return `No ${metric}: ${figure?.reason ?? "too few samples"}.`;
			return `${metric} ${number(figure.value)} (${interval(figure)}), with its callees. ${remarks(figure).join(" ")}`;
		},
		legend: [`${metric} ${number(low)}`, STOPS.map(heat), number(high), [grey(theme)], "unknown"],
	};
}

export interface Scale {
	/** Turns a width into the cost that is compared, and into samples. */
	cost: number;
	samples: number;
}

/** In standard errors of sampling alone. A graph has thousands of frames. */
const BEYOND_CHANCE = 3;

/** widths and scales are of before and after. */
export function byChange(
	widths: ArrayLike<number>[],
	scales: Scale[],
	threshold: number,
	theme: Theme,
): Paint {
	const changeOf = (frame: number) => {
		const [was, is] = [0, 1].map((side) => widths[side][frame] * scales[side].cost);
		const variance = scales.reduce((sum, s) => sum + (((was + is) / 2) * s.cost) / s.samples, 0);
		const isClear =
			Math.abs(is - was) > Math.max(BEYOND_CHANCE * Math.sqrt(variance), threshold * was);
		return { change: is / was - 1, isClear };
	};
	const tint = (hue: number, depth: number) =>
		shade(theme, hue, 0.05 + 0.11 * depth, 0.9 - 0.16 * depth);
	return {
		fill(frame) {
			const { change, isClear } = changeOf(frame);
			return isClear
				? tint(change > 0 ? 25 : 245, Math.min(Math.abs(Math.log2(1 + change)), 1))
				: grey(theme);
		},
		describe(frame) {
			const { change, isClear } = changeOf(frame);
			const words =
				change === Infinity ? "New" : change === -1 ? "Gone" : `${signed(change)} with its callees`;
			return `${words}${isClear ? "" : ", which is within chance or the threshold"}.`;
		},
		legend: [
			"half",
			[tint(245, 1), tint(245, 0.4), grey(theme), tint(25, 0.4), tint(25, 1)],
			"double",
		],
	};
}
