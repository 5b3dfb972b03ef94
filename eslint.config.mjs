import js from '@eslint/js';
import stylistic from '@stylistic/eslint-plugin-js';
import globals from 'globals';

const layout = {
  'array-bracket-spacing': [],
  'arrow-parens': [],
  'arrow-spacing': [],
  'brace-style': ['1tbs', { allowSingleLine: true }],
  'comma-dangle': ['always-multiline'],
  'comma-spacing': [],
  'eol-last': [],
  indent: [2, { SwitchCase: 1 }],
  'key-spacing': [],
  'keyword-spacing': [],
  'max-len': [{ code: 100, ignoreRegExpLiterals: true }],
  'no-multi-spaces': [],
  'no-multiple-empty-lines': [{ max: 1 }],
  'no-trailing-spaces': [],
  'object-curly-spacing': ['always'],
  'operator-linebreak': ['before'],
  'quote-props': ['as-needed'],
  quotes: ['single', { avoidEscape: true }],
  semi: [],
  'space-before-blocks': [],
  'space-in-parens': [],
  'space-infix-ops': [],
};

export default [
  { ignores: ['build*/'] },
  js.configs.recommended,
  {
    plugins: { layout: stylistic },
    languageOptions: { ecmaVersion: 2023, globals: globals.nodeBuiltin },
    linterOptions: { reportUnusedDisableDirectives: 'error' },
    rules: {
      ...Object.fromEntries(Object.entries(layout).map(([rule, options]) =>
        [`layout/${rule}`, ['error', ...options]])),
      'array-callback-return': 'error',
      eqeqeq: 'error',
      'no-restricted-properties': ['error', ...['toReversed', 'toSorted', 'toSpliced', 'with'].map(
        (property) => ({ property, message: "Debian 12's Node 18 lacks it." }))],
      'no-shadow': 'error',
      'no-throw-literal': 'error',
      'no-var': 'error',
      'prefer-const': 'error',
    },
  },
  { files: ['src/**/*.js'], languageOptions: { sourceType: 'script', globals: globals.browser } },
  { files: ['viewer/**'], languageOptions: { globals: globals.browser } },
  // Tests hand functions to the browser, which runs them in the page.
  { files: ['tests/e2e/**'], languageOptions: { globals: { document: false, window: false } } },
];
