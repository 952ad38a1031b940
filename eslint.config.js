import js from "@eslint/js";
import globals from "globals";

const PAGE = "src/nearshot/web/static";
const MARKUP_PROPERTIES = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe"];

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
        ...MARKUP_PROPERTIES.map((property) => ({
          property,
          message: "Cells are text, never markup.",
        })),
      ],
    },
  },
  {
    // One step a statement.
    rules: {
      curly: ["error", "multi-line", "consistent"],
      "no-cond-assign": ["error", "always"],
      "no-implicit-coercion": "error",
      "no-multi-assign": "error",
      "no-nested-ternary": "error",
      "no-param-reassign": "error",
      "no-return-assign": ["error", "always"],
      "no-sequences": ["error", { allowInParentheses: false }],
      "no-unneeded-ternary": "error",
      "no-unused-expressions": "error",
      "one-var": ["error", "never"],
      "no-restricted-syntax": [
        "error",
        {
          selector:
            ":not(ExpressionStatement, ForStatement) > :matches(AssignmentExpression, UpdateExpression)",
          message: "Give an assignment a statement of its own.",
        },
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
