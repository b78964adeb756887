import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

export default defineConfig(js.configs.recommended, ts.configs.recommendedTypeChecked, {
	languageOptions: { parserOptions: { projectService: true } },
	rules: {
		eqeqeq: ["error", "smart"],
		"max-lines-per-function": ["error", 70],
		"@typescript-eslint/no-floating-promises": [
			"error",
			{ allowForKnownSafeCalls: [{ from: "package", name: "test", package: "node:test" }] },
		],
		"no-restricted-syntax": [
			"error",
			{
				selector: "[name=/^(dangerouslySetInnerHTML|innerHTML|outerHTML)$/]",
				message: "Names come from profiled programs, and must stay text.",
			},
		],
	},
});
