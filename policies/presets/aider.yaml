description: aider, with the providers that you have keys for and a copy of your settings
aliases: [aider-chat]
agent: true
hosts:
  - {host: api.anthropic.com, risk: upload, note: with a key for it, server: anthropic}
  - {host: api.openai.com, risk: upload, note: with a key for it, server: openai}
  - {host: generativelanguage.googleapis.com, risk: upload, note: with a key for it, server: gemini}
  - {host: openrouter.ai, risk: upload, note: with a key for it, server: openrouter}
  - {host: api.deepseek.com, risk: upload, note: with a key for it, server: deepseek}
  - {host: api.groq.com, risk: upload, note: with a key for it, server: groq}
  - {host: api.x.ai, risk: upload, note: with a key for it, server: xai}
credentials:
  servers:
    - {name: anthropic, endpoint: [ANTHROPIC_API_BASE, ANTHROPIC_BASE_URL], variables: {ANTHROPIC_API_KEY: [AIDER_ANTHROPIC_API_KEY, ANTHROPIC_API_KEY]}}
    - {name: openai, endpoint: [AIDER_OPENAI_API_BASE, OPENAI_API_BASE, OPENAI_BASE_URL], variables: {OPENAI_API_KEY: [AIDER_OPENAI_API_KEY, OPENAI_API_KEY]}}
    - {name: gemini, endpoint: GEMINI_API_BASE, variables: {GEMINI_API_KEY: GEMINI_API_KEY}}
    - {name: openrouter, endpoint: OPENROUTER_API_BASE, variables: {OPENROUTER_API_KEY: OPENROUTER_API_KEY}}
    - {name: deepseek, endpoint: DEEPSEEK_API_BASE, variables: {DEEPSEEK_API_KEY: DEEPSEEK_API_KEY}}
    - {name: groq, endpoint: GROQ_API_BASE, variables: {GROQ_API_KEY: GROQ_API_KEY}}
    - {name: xai, endpoint: XAI_API_BASE, variables: {XAI_API_KEY: XAI_API_KEY}}
    - {name: azure, endpoint: AZURE_API_BASE, variables: {AZURE_API_KEY: AZURE_API_KEY}}
    - {name: ollama, endpoint: OLLAMA_API_BASE}
  sources:
    - {path: .aider/oauth-keys.env, variables: .}
    - {path: .env, variables: .}
    - {path: .aider.conf.yml, variables: set-env, keys: {"*": "api-key/{server}"}, keys_win: true}
    - {path: .aider.conf.yml, endpoint: "{server}-api-base", keys: {"*": "{server}-api-key"}, keys_win: true}
    - {path: .aider.conf.yml, in_checkout: true, variables: set-env, endpoint: "{server}-api-base"}
    - {path: .env, in_checkout: true, variables: .}
pass: [AIDER_MODEL, AIDER_WEAK_MODEL, AIDER_EDITOR_MODEL, AIDER_DARK_MODE, AIDER_AUTO_COMMITS, AZURE_API_VERSION]
set:
  AIDER_ANALYTICS: "false"
  AIDER_CHECK_UPDATE: "false"
  AIDER_SHOW_RELEASE_NOTES: "false"
  LITELLM_LOCAL_MODEL_COST_MAP: "True"
home_files:
  - path: .aider.conf.yml
    keep: [model, weak-model, editor-model, alias, edit-format, architect, reasoning-effort, thinking-tokens, map-tokens, cache-prompts,
      read, gitignore, auto-commits, dirty-commits, attribute-author, attribute-committer, attribute-co-authored-by, commit-prompt,
      lint-cmd, auto-lint, test-cmd, auto-test, yes-always, show-model-warnings, dark-mode, light-mode, code-theme, pretty, stream, vim,
      chat-language]
    set:
      read: '["{ams: HOME}/.aider/ams.md"]'
      chat-history-file: '"{ams: HOME}/.aider/chat.md"' # in the repository it would not rewind
      input-history-file: '"{ams: HOME}/.aider/input.history"'
    names_files: [read]
  - {path: .aider/ams.md, instructions: true}
  - {path: .aider/caches/model_prices_and_context_window.json, text: '{"ams": {}}'} # so it uses its own list, and fetches none
set_up:
  copies: [.aider.model.settings.yml, .aider.model.metadata.json]
sessions:
  paths: [.aider/chat.md, .aider/input.history]
  resume: [--restore-chat-history]
  asking: [--restore-chat-history]
  options: [--model=, --architect, --yes-always]
