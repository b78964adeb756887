// A tree of stacks in columns, depth first, as the collector gives it.
import type { Flame } from "../data/answers";

export class Tree {
	readonly size: number;
	readonly depth: number[];
	readonly width: number[];
	readonly caller: Int32Array;
	/** The place after a frame's last callee. */
	readonly end: Int32Array;
	readonly left: Float64Array;

	constructor(readonly flame: Flame) {
		({ depth: this.depth, cpu_us: this.width } = flame.frames);
		this.size = this.depth.length;
		this.caller = new Int32Array(this.size).fill(-1);
		this.end = new Int32Array(this.size).fill(this.size);
		this.left = new Float64Array(this.size);

		const open = [0];
		for (let i = 1; i < this.size; i++) {
			let sibling = -1;
			while (open.length > this.depth[i]) this.end[(sibling = open.pop()!)] = i;
			this.caller[i] = open[open.length - 1];
			this.left[i] =
				sibling < 0 ? this.left[this.caller[i]] : this.left[sibling] + this.width[sibling];
			open.push(i);
		}
	}

	function(frame: number): Flame["functions"][number] {
		return this.flame.functions[this.flame.frames.function[frame]];
	}

	callees(frame: number): number[] {
		const all = [];
		for (let i = frame + 1; i < this.end[frame]; i = this.end[i]) all.push(i);
		return all;
	}

	/** Names from below the root. Unlike places, they mean the same in a later answer. */
	path(frame: number): string[] {
		return frame > 0 ? [...this.path(this.caller[frame]), this.step(frame)] : [];
	}

	/** As far as the path still leads. */
	follow(path: string[]): number {
		let frame = 0;
		for (const step of path) {
			const next = this.callees(frame).find((callee) => this.step(callee) === step);
			if (next == null) break;
			frame = next;
		}
		return frame;
	}

	/** With the module only where a sibling has the same name. They are in order of name. */
	private step(frame: number): string {
		const { name, module } = this.function(frame);
		const next = this.end[frame];
		return this.depth[next] === this.depth[frame] && this.function(next).name === name
			? `${name}@${module}`
			: name;
	}

	/** The frames of the chosen functions that have none of them as a caller. */
	outermost(chosen: boolean[]): number[] {
		const all = [];
		for (let i = 1; i < this.size;) {
			if (!chosen[this.flame.frames.function[i]]) i++;
			else i = this.end[all[all.push(i) - 1]];
		}
		return all;
	}

	/** For each frame, the width of the same stack in another tree. */
	widthsIn(other: Tree): Float64Array {
		const widths = new Float64Array(this.size);
		const twins = new Int32Array(this.size).fill(-1, 1);
		for (let i = 0; i < this.size; i = twins[i] < 0 ? this.end[i] : i + 1) {
			if (twins[i] < 0) continue;
			widths[i] = other.width[twins[i]];
			const theirs = new Map<string, number>();
			// A file that was renamed, as by a version in its name, still has the same functions.
			for (const c of other.callees(twins[i]))
				theirs.set(other.function(c).name, c).set(other.key(c), c);
			for (const c of this.callees(i))
				twins[c] = theirs.get(this.key(c)) ?? theirs.get(this.function(c).name) ?? -1;
		}
		return widths;
	}

	private key(frame: number): string {
		const { name, module } = this.function(frame);
		return `${name}\0${module}`;
	}
}

export interface Neighbour {
	name: string;
	module: string;
	kernel: boolean;
	share: number;
}

/** Who calls a function and whom it calls, as shares of its time. Recursion counts once. */
export function neighbours(tree: Tree, name: string, module?: string): [Neighbour[], Neighbour[]] {
	const { functions, frames } = tree.flame;
	const chosen = functions.map((f) => f.name === name && (!module || f.module === module));
	const [callers, callees] = [new Map<number, number>(), new Map<number, number>()];
	const add = (to: Map<number, number>, frame: number, width: number) =>
		to.set(frames.function[frame], (to.get(frames.function[frame]) ?? 0) + width);
	let whole = 0;

	for (const top of tree.outermost(chosen)) {
		const countedUntil = new Map<number, number>();
		whole += tree.width[top];
		if (tree.caller[top] > 0) add(callers, tree.caller[top], tree.width[top]);
		for (let i = top + 1; i < tree.end[top]; i++) {
			const called = frames.function[i];
			if (
				chosen[called] ||
				!chosen[frames.function[tree.caller[i]]] ||
				i < (countedUntil.get(called) ?? 0)
			)
				continue;
			add(callees, i, tree.width[i]);
			countedUntil.set(called, tree.end[i]);
		}
	}
	const list = (sums: Map<number, number>) =>
		[...sums]
			.map(([f, width]) => ({ ...functions[f], share: width / whole }))
			.sort((a, b) => b.share - a.share);
	return [list(callers), list(callees)];
}
