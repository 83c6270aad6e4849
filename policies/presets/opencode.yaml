description: opencode, with the providers that you have keys for and a copy of your settings
agent: true
hosts:
  - {host: api.anthropic.com, risk: upload, note: with a key for it, server: anthropic}
  - {host: api.openai.com, risk: upload, note: with a key for it, server: openai}
  - {host: generativelanguage.googleapis.com, risk: upload, note: with a key for it, server: google}
  - {host: openrouter.ai, risk: upload, note: with a key for it, server: openrouter}
  - {host: opencode.ai, risk: upload, note: with a key for it, server: opencode}
  - {host: api.deepseek.com, risk: upload, note: with a key for it, server: deepseek}
  - {host: api.groq.com, risk: upload, note: with a key for it, server: groq}
  - {host: api.mistral.ai, risk: upload, note: with a key for it, server: mistral}
  - {host: api.x.ai, risk: upload, note: with a key for it, server: xai}
moved: {.config: $XDG_CONFIG_HOME, .local/share: $XDG_DATA_HOME, .cache: $XDG_CACHE_HOME}
json_has_comments: true
credentials:
  servers:
    - {name: anthropic, endpoint: ANTHROPIC_BASE_URL, variables: {ANTHROPIC_API_KEY: ANTHROPIC_API_KEY}}
    - {name: openai, endpoint: OPENAI_BASE_URL, variables: {OPENAI_API_KEY: OPENAI_API_KEY}}
    - {name: google, variables: {GOOGLE_GENERATIVE_AI_API_KEY: [GOOGLE_GENERATIVE_AI_API_KEY, GEMINI_API_KEY]}}
    - {name: openrouter, variables: {OPENROUTER_API_KEY: OPENROUTER_API_KEY}}
    - {name: opencode, variables: {OPENCODE_API_KEY: OPENCODE_API_KEY}}
    - {name: deepseek, variables: {DEEPSEEK_API_KEY: DEEPSEEK_API_KEY}}
    - {name: groq, variables: {GROQ_API_KEY: GROQ_API_KEY}}
    - {name: mistral, variables: {MISTRAL_API_KEY: MISTRAL_API_KEY}}
    - {name: xai, variables: {XAI_API_KEY: XAI_API_KEY}}
  sources:
    - {path: .local/share/opencode/auth.json, keys: {"*": "{server}/key"}, keys_win: true}
    - &settings
      path: .config/opencode/config.json
      servers: provider
      endpoint: "provider/{server}/options/baseURL"
      keys: {"*": "provider/{server}/options/apiKey"}
      keys_win: true
    - {<<: *settings, path: .config/opencode/opencode.json}
    - {<<: *settings, path: .config/opencode/opencode.jsonc}
  clouds:
    OPENCODE_CONFIG: &named "`--read` for what it names, and `--allow` and `--env` for its provider"
    OPENCODE_CONFIG_DIR: *named
    OPENCODE_CONFIG_CONTENT: "and `--allow` and `--env` for its provider"
set:
  OPENCODE_DISABLE_AUTOUPDATE: "1"
  OPENCODE_DISABLE_MODELS_FETCH: "1" # it has a catalogue of its own
  OPENCODE_DISABLE_LSP_DOWNLOAD: "1"
home_files:
  - &copy
    path: .config/opencode/config.json
    keep: [model, small_model, provider, enabled_providers, disabled_providers, default_agent, agent, mode, command, permission, tools,
      instructions, skills, mcp, plugin, formatter, lsp, compaction, theme, keybinds, tui, username]
    mcp_servers: mcp
    names_files: [instructions, plugin]
  - {<<: *copy, path: .config/opencode/opencode.json}
  - {<<: *copy, path: .config/opencode/opencode.jsonc}
  - {path: .config/opencode/AGENTS.md, from: [.config/opencode/AGENTS.md, .claude/CLAUDE.md], instructions: true}
  - {path: .config/opencode/.npmrc, text: offline=true} # at each start it would install its kit for plugins there
set_up:
  copies: [.config/opencode/agent, .config/opencode/agents, .config/opencode/command, .config/opencode/commands, .config/opencode/skill,
    .config/opencode/skills, .config/opencode/plugin, .config/opencode/plugins, .config/opencode/tool, .config/opencode/tools,
    .config/opencode/themes, .config/opencode/tui.json, .config/opencode/package.json, .config/opencode/package-lock.json,
    .claude/skills, .agents/skills]
  installs: [.config/opencode/node_modules]
sessions:
  paths: [.local/share/opencode/opencode.db*, .local/share/opencode/storage]
  resume: [--continue]
  asking: [--continue, -c, --session, -s]
  options: [--model=, -m=, --agent=, --auto]
