database:
  provider: neon
  project_id: quiet-lake-123456
  api_key_env: OTHER_NEON_KEY
  api_url: https://neon.test/api/v2
  parent_branch: staging
  name: shop
  role: app
  expires_after: 48h
  mode: read-only
  schema_changes: allow
  hyperdrive:
    binding: SHOP_DB
    account_id: 0123456789abcdef0123456789abcdef
    api_token_env: CLOUDFLARE_API_TOKEN
    api_url: https://cloudflare.test/client/v4
