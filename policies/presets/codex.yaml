description: Codex, with your key or login and a copy of your settings
aliases: [openai]
agent: true
hosts:
  - {host: api.openai.com, risk: upload, note: the model API}
  - {host: chatgpt.com, risk: upload, note: "a ChatGPT login; left out when you have a key", login: true}
housekeeping: [raw.githubusercontent.com, chatgpt.com] # its announcements, and featured plugins
moved: {.codex: $CODEX_HOME}
credentials:
  servers:
    - endpoint: OPENAI_BASE_URL
      variables:
        CODEX_API_KEY: [CODEX_API_KEY, OPENAI_API_KEY] # OPENAI_API_KEY alone does not log it in
        OPENAI_API_KEY: OPENAI_API_KEY
  sources:
    - {path: .codex/config.toml, endpoint: openai_base_url, providers: true}
    - {path: .codex/auth.json, keys: {OPENAI_API_KEY: OPENAI_API_KEY}}
profiles: {of: .codex/config.toml, options: [--profile, -p]}
pass: [CODEX_ACCESS_TOKEN]
login:
  path: .codex/auth.json
  keep: [auth_mode, tokens, last_refresh]
  token: tokens/access_token
  refresh_token: tokens/refresh_token
connectors:
  host: chatgpt.com
  paths: [/backend-api/ps/mcp/**, /backend-api/ps/apps/**, /backend-api/connectors/**, /backend-api/aip/connectors/**, /backend-api/wham/apps/**]
  set: {.codex/config.toml: {features/apps: "false", features/remote_plugin: "false"}}
home_files:
  - path: .codex/config.toml
    keep: [model, model_reasoning_effort, model_reasoning_summary, model_verbosity, model_context_window, personality,
      developer_instructions, model_instructions_file, project_doc_fallback_filenames, approval_policy, web_search, openai_base_url,
      chatgpt_base_url, features, tui, notice, notify, hooks, skills, agents, mcp_servers, plugins]
    keep_of_projects: [trust_level]
    set:
      sandbox_mode: '"danger-full-access"' # its own sandbox cannot start inside an attempt
      features/api_key_model_discovery: "false"
      features/daemon_auto_start: "false" # it would first copy the whole program into the home
      features/daemon_updates: "false"
      check_for_update_on_startup: "false"
      analytics/enabled: "false"
    mcp_servers: mcp_servers
    names_files: [notify, hooks, model_instructions_file]
  - {path: .codex/hooks.json, keep: [hooks], names_files: [hooks]}
  - {path: .codex/AGENTS.md, from: [.codex/AGENTS.override.md], instructions: true}
  - {path: .codex/.tmp/plugins.sync.lock/taken, text: ""} # or it fetches its catalogue of plugins at each start
set_up:
  copies: [.codex/skills, .codex/prompts, .codex/rules, .codex/agents, .codex/hooks, .agents/skills]
  installs: [.codex/plugins/cache]
  secrets: ["*/*/*/.git/config", "*/*/*/.env*", "*/*/*/.mcp.json"]
sessions:
  paths: [.codex/sessions, .codex/history.jsonl, .codex/session_index.jsonl]
  resume: [resume, --last, --all, --include-non-interactive]
  asking: [resume, fork]
  options: [--model=, -m=, --profile=, -p=, --ask-for-approval=, -a=, --dangerously-bypass-approvals-and-sandbox, --yolo]
