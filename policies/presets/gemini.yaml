description: Gemini CLI, with your key or login and a copy of your settings
aliases: [gemini-cli]
agent: true
hosts:
  - {host: generativelanguage.googleapis.com, risk: upload, note: "the model API, when you have a key", server: gemini}
  - {host: cloudcode-pa.googleapis.com, risk: upload, note: "a Google login; left out when you have a key", login: true}
  - {host: oauth2.googleapis.com, risk: upload, note: "checks that login", login: true}
moved: {.gemini: $GEMINI_CLI_HOME/.gemini}
json_has_comments: true
credentials:
  servers:
    - {name: gemini, endpoint: GOOGLE_GEMINI_BASE_URL, variables: {GEMINI_API_KEY: GEMINI_API_KEY}}
  sources:
    - {path: .env, variables: ., variables_yield: true}
    - {path: .gemini/.env, variables: ., variables_yield: true}
    - {path: .gemini/.env, in_checkout: true, variables: .}
    - {path: .env, in_checkout: true, variables: .}
  clouds:
    GOOGLE_GENAI_USE_VERTEXAI: "`--env` for GOOGLE_CLOUD_PROJECT and GOOGLE_CLOUD_LOCATION, `--read` for your Google credentials, and `--allow` for REGION-aiplatform.googleapis.com and oauth2.googleapis.com"
    CODE_ASSIST_ENDPOINT: "`--allow` for its host, and `--read` for your login"
pass: [GEMINI_MODEL, GEMINI_CLI_TRUST_WORKSPACE, GOOGLE_CLOUD_PROJECT]
login:
  path: .gemini/oauth_creds.json
  keep: [access_token, token_type, scope, expiry_date]
  token: access_token
  refresh_token: refresh_token
  expires: expiry_date
home_files:
  - path: .gemini/settings.json
    keep: [model, modelConfigs, general, ui, context, tools, skills, agents, hooks, hooksConfig, mcp, mcpServers, experimental, security]
    set:
      general/enableAutoUpdate: "false"
      general/enableAutoUpdateNotification: "false"
      privacy/usageStatisticsEnabled: "false"
      tools/sandbox: "false" # its own sandbox cannot start inside an attempt
    mcp_servers: mcpServers
    names_files: [hooks]
  - {path: .gemini/trustedFolders.json, by_directory: true}
  - {path: .gemini/GEMINI.md, instructions: true}
set_up:
  copies: [.gemini/commands, .gemini/skills, .gemini/agents, .gemini/policies, .gemini/hooks, .gemini/extensions, .agents/skills]
sessions:
  paths: [.gemini/projects.json, .gemini/tmp/*/chats, .gemini/tmp/*/.project_root, .gemini/tmp/*/logs.json]
  resume: [--resume, latest]
  asking: [--resume, -r]
  options: [--model=, -m=, --approval-mode=, --yolo, -y, --skip-trust]
