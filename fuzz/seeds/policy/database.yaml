database:
  provider: postgres
  url_env: PARENT_DATABASE_URL
  mode: fork
  schema_changes: review
  keep_until_merge: false
  hyperdrive: {binding: HYPERDRIVE}
