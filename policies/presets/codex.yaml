description: Codex, with your key or login and a copy of your settings
aliases: [openai]
agent: true
hosts:
  - {host: api.openai.com, risk: upload, note: the model API}
  - {host: chatgpt.com, risk: upload, note: "a ChatGPT login; left out when you have a key", login: true}
credentials:
  endpoint: OPENAI_BASE_URL
  variables:
    CODEX_API_KEY: [CODEX_API_KEY, OPENAI_API_KEY] # OPENAI_API_KEY alone does not log it in
    OPENAI_API_KEY: OPENAI_API_KEY
  sources:
    - {path: .codex/config.toml, moved_by: CODEX_HOME, endpoint: openai_base_url, providers: true}
    - {path: .codex/auth.json, moved_by: CODEX_HOME, keys: {OPENAI_API_KEY: OPENAI_API_KEY}}
pass: [CODEX_ACCESS_TOKEN]
home_files:
  - path: .codex/config.toml
    moved_by: CODEX_HOME
    keep: [model, model_reasoning_effort, approval_policy, openai_base_url, chatgpt_base_url]
    keep_of_projects: [trust_level]
    set:
      sandbox_mode: '"danger-full-access"' # its own sandbox cannot start inside an attempt
      features: '{"apps": false, "plugins": false, "api_key_model_discovery": false, "daemon_updates": false}'
      check_for_update_on_startup: "false"
      analytics: '{"enabled": false}'
  - {path: .codex/AGENTS.md, moved_by: CODEX_HOME, instructions: true}
  - path: .codex/auth.json
    moved_by: CODEX_HOME
    login: true
    keep: [auth_mode, tokens, last_refresh]
    blank: [/tokens/refresh_token] # it works once, so a refresh in the copy would end your own login
