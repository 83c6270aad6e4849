description: Bitbucket Cloud over HTTPS
hosts:
  - host: bitbucket.org
    risk: upload
    note: clone, fetch and push
    read:
      - {methods: [GET, HEAD]}
      - {methods: [POST], paths: ["/*/*/git-upload-pack"]}
  - {host: api.bitbucket.org, risk: upload, note: the API, read: [{methods: [GET, HEAD]}]}
  - {host: bbuseruploads.s3.amazonaws.com, risk: upload, note: downloads, read: [{methods: [GET, HEAD]}]}
  - {host: api.media.atlassian.com, risk: upload, note: LFS, read: [{methods: [GET, HEAD]}]}
