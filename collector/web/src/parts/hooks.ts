import type { RefObject } from "preact";
import { useLayoutEffect, useState } from "preact/hooks";

/** The listener is the first render's. */
export function useEvent(name: string, listener: () => void): void {
	useLayoutEffect(() => {
		addEventListener(name, listener);
		return () => removeEventListener(name, listener);
	}, []);
}

export function useWidth(element: RefObject<HTMLElement>): number {
	const [width, setWidth] = useState(0);
	useLayoutEffect(() => {
		const measure = () => setWidth(element.current?.clientWidth ?? 0);
		const observer = new ResizeObserver(measure);
		observer.observe(element.current!);
		measure();
		return () => observer.disconnect();
	}, []);
	return width;
}
