description: GitLab.com over HTTPS
hosts:
  - host: gitlab.com
    risk: upload
    note: clone, push, the API, releases and LFS
    read:
      - {methods: [GET, HEAD]}
      # Only below NAME.git, since the API takes uploads at paths of the caller's choosing.
      - {methods: [POST], paths: ["/*/*.git/git-upload-pack", "/*/*/*.git/git-upload-pack", "/*/*/*/*.git/git-upload-pack"]}
  - {host: cdn.artifacts.gitlab-static.net, risk: download, note: job artifacts}
