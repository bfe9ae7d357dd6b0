import js from '@eslint/js';
import n8n from 'eslint-plugin-n8n-nodes-base';
import globals from 'globals';
import typescript from 'typescript-eslint';

export default [
  { ignores: ['dist'] },
  js.configs.recommended,
  ...typescript.configs.recommended,
  { languageOptions: { globals: globals.node }, plugins: { 'n8n-nodes-base': n8n } },
  { files: ['nodes/**/*.ts'], rules: n8n.configs.nodes.rules },
  {
    files: ['credentials/*.ts'],
    rules: {
      ...n8n.configs.credentials.rules,
      // These want a link to hosted documentation, and Weir's is in its repository.
      'n8n-nodes-base/cred-class-field-documentation-url-missing': 'off',
    },
  },
];
