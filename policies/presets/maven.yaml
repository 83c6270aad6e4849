description: Java packages from Maven Central
aliases: [java, kotlin, scala]
manifests: [pom.xml, build.gradle, build.gradle.kts, build.sbt, deps.edn, project.clj]
registry:
  client: maven
  risk: upload
  note: the mirrors and repositories of your settings.xml
  read: [{methods: [GET, HEAD]}]
hosts:
  - {host: repo.maven.apache.org, risk: download, note: artifacts}
  - {host: repo1.maven.org, risk: download, note: the same under its older name}
