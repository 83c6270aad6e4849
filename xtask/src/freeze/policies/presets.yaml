network:
  git_remote: false
  presets: [github, gitlab, "bitbucket:read", claude, codex, "npm:read"]
