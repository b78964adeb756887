// Canvases cannot inherit colours, so they read them here and draw again when those change.
import { useState } from "preact/hooks";
import { useEvent } from "./hooks";

const KEY = "saccade.theme";
const system = matchMedia("(prefers-color-scheme: dark)");

export type Theme = "light" | "dark";

const current = () => (localStorage.getItem(KEY) ?? (system.matches ? "dark" : "light")) as Theme;

function apply(): void {
	document.documentElement.dataset.theme = current();
	dispatchEvent(new Event("theme"));
}

export function followTheme(): void {
	system.addEventListener("change", apply);
	apply();
}

export function switchTheme(): void {
	localStorage.setItem(KEY, current() === "dark" ? "light" : "dark");
	apply();
}

export function useTheme(): Theme {
	const [theme, setTheme] = useState(current);
	useEvent("theme", () => setTheme(current()));
	return theme;
}

export function colour(name: string): string {
	return getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
}
