description: Claude Code, with your key or login and a copy of your settings
aliases: [anthropic, claude-code]
agent: true
hosts:
  - {host: api.anthropic.com, risk: upload, note: the model API}
  - {host: platform.claude.com, risk: upload, note: "login; left out when you have a key", login: true}
moved: {.claude: $CLAUDE_CONFIG_DIR, .claude.json: $CLAUDE_CONFIG_DIR/.claude.json}
credentials:
  servers:
    - endpoint: ANTHROPIC_BASE_URL
      variables:
        ANTHROPIC_API_KEY: ANTHROPIC_API_KEY
        ANTHROPIC_AUTH_TOKEN: ANTHROPIC_AUTH_TOKEN
        CLAUDE_CODE_OAUTH_TOKEN: CLAUDE_CODE_OAUTH_TOKEN
  sources:
    - {path: .claude.json, variables: env, keys: {ANTHROPIC_API_KEY: primaryApiKey}, approvals: customApiKeyResponses}
    - {path: .claude/settings.json, variables: env, helper: apiKeyHelper}
    - {path: /etc/claude-code/managed-settings.json, variables: env}
    - {path: .claude/settings.local.json, in_checkout: true, variables: env}
  clouds:
    CLAUDE_CODE_USE_BEDROCK: "`--env` for AWS_REGION and your AWS keys, and `--allow bedrock-runtime.REGION.amazonaws.com`"
    CLAUDE_CODE_USE_VERTEX: "`--env` for CLOUD_ML_REGION and ANTHROPIC_VERTEX_PROJECT_ID, `--read` for your Google credentials, and `--allow` for REGION-aiplatform.googleapis.com and oauth2.googleapis.com"
    CLAUDE_CODE_USE_FOUNDRY: "`--env` for ANTHROPIC_FOUNDRY_RESOURCE and ANTHROPIC_FOUNDRY_API_KEY, and `--allow RESOURCE.services.ai.azure.com`"
    CLAUDE_CODE_USE_MANTLE: "`--env` for its other variables and its keys, and `--allow` for its host"
    CLAUDE_CODE_USE_GATEWAY: "`--env` for its other variables and its keys, and `--allow` for its host"
    CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD: "`--env` for its other variables and its keys, and `--allow` for its host"
    CLAUDE_CODE_USE_ANTHROPIC_AWS: "`--env` for its other variables and its keys, and `--allow` for its host"
pass: [ANTHROPIC_MODEL]
set:
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1"
  ENABLE_CLAUDEAI_MCP_SERVERS: "false"
  IS_SANDBOX: "1" # or it refuses --dangerously-skip-permissions to root
login:
  path: .claude/.credentials.json
  keep: [claudeAiOauth]
  token: claudeAiOauth/accessToken
  refresh_token: claudeAiOauth/refreshToken
  expires: claudeAiOauth/expiresAt
home_files:
  - path: .claude.json
    keep: [oauthAccount, userID, theme, editorMode, bypassPermissionsModeAccepted, mcpServers, autoCompactEnabled, verbose,
      lastOnboardingVersion, lastReleaseNotesSeen, numStartups, migrationVersion, tipsHistory, seenNotifications, "hasSeen*",
      "hasShown*", "hasAcknowledged*", "hasReset*", "*Dismissed", "*SeenCount", "*ShownCounts"]
    keep_of_projects: [hasTrustDialogAccepted, hasCompletedProjectOnboarding, hasClaudeMdExternalIncludesApproved,
      hasClaudeMdExternalIncludesWarningShown, allowedTools, mcpServers, disabledMcpServers, enabledMcpjsonServers,
      disabledMcpjsonServers]
    set: {hasCompletedOnboarding: "true"}
    mcp_servers: mcpServers
  - path: .claude/settings.json
    keep: [model, agent, effortLevel, alwaysThinkingEnabled, language, permissions, autoMode, theme, tui, outputStyle, attribution,
      includeCoAuthoredBy, includeGitInstructions, respectGitignore, spinnerTipsEnabled, autoMemoryEnabled, hooks, disableAllHooks,
      statusLine, fileSuggestion, enabledPlugins, extraKnownMarketplaces, skillOverrides, enableAllProjectMcpServers,
      enabledMcpjsonServers, disabledMcpjsonServers, skipDangerousModePermissionPrompt, skipAutoPermissionPrompt]
    set: {env/CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL: '"1"'}
    names_files: [hooks, statusLine, fileSuggestion, extraKnownMarketplaces]
  - {path: .claude/CLAUDE.md, instructions: true}
set_up:
  copies: [.claude/skills, .claude/commands, .claude/agents, .claude/rules, .claude/hooks, .claude/output-styles,
    .claude/keybindings.json, .claude/plugins/installed_plugins.json, .claude/plugins/known_marketplaces.json]
  installs: [.claude/plugins/cache, .claude/plugins/marketplaces]
  secrets: ["*/.git/config", "*/.env*", "*/.mcp.json", "*/*/.env*", "*/*/*/.git/config", "*/*/*/.env*", "*/*/*/.mcp.json"]
sessions:
  paths: [.claude/projects, .claude/history.jsonl, .claude/todos, .claude/tasks, .claude/plans, .claude/file-history]
  resume: [--resume, "{.claude/projects/*/*.jsonl}"] # --continue passes over a conversation that --print began
  asking: [--continue, -c, --resume, -r]
  options: [--model=, --permission-mode=, --effort=, --agent=, --allowedTools=..., --allowed-tools=..., --disallowedTools=...,
    --disallowed-tools=..., --tools=..., --strict-mcp-config, --dangerously-skip-permissions]
