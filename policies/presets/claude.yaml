description: Claude Code, with your key or login and a copy of your settings
aliases: [anthropic, claude-code]
agent: true
hosts:
  - {host: api.anthropic.com, risk: upload, note: the model API}
  - {host: platform.claude.com, risk: upload, note: "login; left out when you have a key", login: true}
credentials:
  endpoint: ANTHROPIC_BASE_URL
  variables:
    ANTHROPIC_API_KEY: ANTHROPIC_API_KEY
    ANTHROPIC_AUTH_TOKEN: ANTHROPIC_AUTH_TOKEN
    CLAUDE_CODE_OAUTH_TOKEN: CLAUDE_CODE_OAUTH_TOKEN
  sources:
    - path: .claude.json
      moved_by: CLAUDE_CONFIG_DIR
      variables: env
      keys: {ANTHROPIC_API_KEY: primaryApiKey}
      approvals: customApiKeyResponses
    - {path: .claude/settings.json, moved_by: CLAUDE_CONFIG_DIR, variables: env, helper: apiKeyHelper}
    - {path: /etc/claude-code/managed-settings.json, variables: env}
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
home_files:
  - path: .claude.json
    moved_by: CLAUDE_CONFIG_DIR
    keep: [oauthAccount, userID, theme, editorMode, bypassPermissionsModeAccepted]
    keep_of_projects: [hasTrustDialogAccepted, hasCompletedProjectOnboarding, hasClaudeMdExternalIncludesApproved, hasClaudeMdExternalIncludesWarningShown, allowedTools, enabledMcpjsonServers, disabledMcpjsonServers]
    set: {hasCompletedOnboarding: "true"}
  - path: .claude/settings.json
    moved_by: CLAUDE_CONFIG_DIR
    keep: [model, permissions, theme, outputStyle, attribution, includeCoAuthoredBy, skipDangerousModePermissionPrompt]
    set: {env: '{"CLAUDE_CODE_DISABLE_OFFICIAL_MARKETPLACE_AUTOINSTALL": "1"}'}
  - {path: .claude/CLAUDE.md, moved_by: CLAUDE_CONFIG_DIR, instructions: true}
  - path: .claude/.credentials.json
    moved_by: CLAUDE_CONFIG_DIR
    login: true
    keep: [claudeAiOauth]
    blank: [/claudeAiOauth/refreshToken] # a refresh in the copy could end your own login
