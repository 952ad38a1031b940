import js from "@eslint/js";
import globals from "globals";

const PAGE = "src/nearshot/web/static";
const markup = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe"];

export default [
  js.configs.recommended,
  {
    rules: {
      eqeqeq: ["error", "smart"],
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": ["error", { destructuring: "all" }],
      "no-restricted-properties": [
        "error",
        ...markup.map((property) => ({ property, message: "Cells are text, never markup." })),
      ],
    },
  },
  {
    files: [`${PAGE}/app.js`, `${PAGE}/views/*.js`],
    languageOptions: { globals: globals.browser },
  },
  {
    // State has no document, timers or network of its own, so that tests can run it anywhere.
    files: [`${PAGE}/state/*.js`],
    languageOptions: { globals: { AbortController: "readonly" } },
    rules: { "no-restricted-imports": ["error", { patterns: ["**/views/*"] }] },
  },
  { files: ["tests/page/*.js"], languageOptions: { globals: globals.node } },
];
