database: {provider: neon, project_id: quiet-lake-123456, api_key_file: neon-key}
