import { render, type FunctionComponent } from "preact";
import { useEffect, useState } from "preact/hooks";
import { own } from "./data/answers";
import { Round, saved } from "./data/ask";
import { printable, range } from "./data/format";
import { Place } from "./data/place";
import { Filters } from "./parts/filters";
import { useEvent } from "./parts/hooks";
import { Notice } from "./parts/notices";
import { followTheme, switchTheme, useTheme } from "./parts/theme";
import { CompareView } from "./views/compare";
import { FlameView } from "./views/flame";
import { FleetView } from "./views/fleet";
import { FunctionView } from "./views/function";
import { FunctionsView } from "./views/functions";
import { SettingsView } from "./views/settings";

const VIEWS: Record<string, { tab?: string; View: FunctionComponent<{ place: Place }> }> = {
	functions: { tab: "Functions", View: FunctionsView },
	function: { View: FunctionView },
	flame: { tab: "Flame graph", View: FlameView },
	...(!saved && { compare: { tab: "Compare", View: CompareView } }),
	fleet: { tab: "Fleet", View: FleetView },
	...(!saved && { settings: { tab: "Settings", View: SettingsView } }),
};

function Header({ place }: { place: Place }) {
	const theme = useTheme();
	return (
		<header class="top">
			<a class="brand" href="#/functions">
				<svg viewBox="0 0 24 24" aria-hidden="true">
					<circle cx="12" cy="12" r="9" fill="none" stroke="currentColor" stroke-width="3" />
					<circle cx="14" cy="11" r="4" fill="currentColor" />
				</svg>
				Saccade
			</a>
			<nav aria-label="Views">
				{Object.entries(VIEWS).map(
					([view, { tab }]) =>
						tab && (
							<a href={place.to(view)} aria-current={view === place.view && "page"}>
								{tab}
							</a>
						),
				)}
			</nav>
			<div class="tools">
				{!saved && <button onClick={() => dispatchEvent(new Event("refresh"))}>Refresh</button>}
				<button onClick={switchTheme}>{theme === "dark" ? "Light" : "Dark"}</button>
			</div>
		</header>
	);
}

function App() {
	const [place, setPlace] = useState(Place.parse(location.hash));
	const [round, setRound] = useState(0);
	const { tab, View } = own(VIEWS, place.view) ?? {};

	useEvent("hashchange", () => setPlace(Place.parse(location.hash)));
	useEvent("refresh", () => setRound((last) => last + 1));
	useEffect(() => {
		document.title = [place.get("name") ?? tab, place.get("service"), "Saccade"]
			.filter(Boolean)
			.join(" · ");
	}, [place]);
	useEffect(() => scrollTo(0, 0), [place.view, place.get("name")]);

	return (
		<Round.Provider value={round}>
			<Header place={place} />
			<main>
				{saved ? (
					<p class="note">
						A saved report, from {range(saved.timeline!)}.{" "}
						<code>{printable(saved.selection.join(" "))}</code>
					</p>
				) : (
					place.view !== "settings" && <Filters place={place} />
				)}
				{View ? (
					<View place={place} />
				) : (
					<Notice title={`There is no view ${printable(place.view)}`} />
				)}
			</main>
		</Round.Provider>
	);
}

addEventListener("keydown", (event) => {
	const search = document.querySelector<HTMLElement>("input[type=search]");
	if (event.key !== "/" || !search || (event.target as HTMLElement).tagName === "INPUT") return;
	event.preventDefault();
	search.focus();
});
followTheme();
render(<App />, document.getElementById("app")!);
