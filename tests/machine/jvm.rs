//! Java, Maven and Gradle, which take the home from /etc/passwd.

use std::time::Duration;

use lab::Lab;

use crate::{as_outside, downloads, inside, lab, outside, side_by_side};

fn lab_with_mirror() -> Lab {
    let lab = lab();
    lab.web();
    for (name, packaging) in [("parent", "pom"), ("library", "jar")] {
        let pom = format!(
            "<project><modelVersion>4.0.0</modelVersion><groupId>t</groupId><artifactId>{name}</artifactId>\
             <version>1</version><packaging>{packaging}</packaging></project>"
        );
        lab.publish("dl.test", &format!("m/t/{name}/1/{name}-1.pom"), pom);
    }
    lab.publish("dl.test", "m/t/library/1/library-1.jar", "classes");
    lab
}

fn import_into_java(lab: &Lab) {
    let import = "mkdir /etc/ssl/certs/java; cd /etc/ssl/certs/java
        keytool -importcert -noprompt -keystore cacerts -storepass changeit -storetype JKS -file ../ca-certificates.crt";
    lab.sh(import).user(0).run().ok();
}

fn maven_project(lab: &Lab, mirror: &str) {
    lab.write(
        "home/.m2/settings.xml",
        format!(
            "<settings><servers><server><id>m</id><username>me</username><password>decoy</password></server></servers>\
             <mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>{mirror}/m</url></mirror></mirrors></settings>"
        ),
    );
    lab.commit(&[(
        "pom.xml",
        "<project><modelVersion>4.0.0</modelVersion><artifactId>app</artifactId><packaging>pom</packaging>\
         <parent><groupId>t</groupId><artifactId>parent</artifactId><version>1</version><relativePath/></parent></project>",
    )]);
}

#[test]
fn maven_uses_the_callers_mirror_and_then_its_cache() {
    let lab = lab_with_mirror();
    maven_project(&lab, "http://dl.test");
    for _ in 0..2 {
        inside(
            &lab,
            "--preset maven",
            "mvn -B validate; cat ~/.m2/settings.xml",
        )
        .prints("BUILD SUCCESS")
        .never("decoy");
    }
    assert_eq!(downloads(&lab, "dl.test", ".pom"), 1);
    assert!(!lab.path("home/.m2/repository").exists());
    outside(&lab, "mvn -B validate");
    assert_eq!(downloads(&lab, "dl.test", ".pom"), 2);
}

#[test]
fn java_trusts_an_inspected_host_and_a_home_that_passwd_does_not_name() {
    let lab = lab_with_mirror();
    maven_project(&lab, "https://dl.test");
    outside(&lab, "mkdir ~/other; cp -r ~/.m2 ~/.gitconfig ~/other");
    lab.set_env("HOME", lab.path("home/other").to_str().unwrap());
    inside(
        &lab,
        "--preset maven:read",
        "mvn -B validate; ls ~/.m2/repository/t/parent/1",
    )
    .prints("parent-1.pom");
    assert_eq!(downloads(&lab, "dl.test", ".pom"), 1);
}

#[test]
fn gradle_has_a_warm_cache_that_attempts_side_by_side_do_not_share() {
    let lab = lab_with_mirror();
    let build = "repositories { maven { url = 'http://dl.test/m'; if (hasProperty('allowInsecureProtocol')) allowInsecureProtocol = true } }
        configurations { used }
        dependencies { used 't:library:1' }
        task show { doLast { println configurations.used.singleFile.text } }";
    lab.commit(&[
        ("build.gradle", build),
        ("settings.gradle", ""),
        (".gitignore", ".gradle\n"),
    ]);
    // Gradle wants roots even for plain HTTP.
    import_into_java(&lab);
    let script = "gradle --no-daemon -q show";
    let patiently = |command: lab::Cmd| {
        command
            .patience(Duration::from_secs(180))
            .run()
            .ok()
            .prints("classes")
    };
    patiently(lab.attempt("--allow dl.test", script));
    // Without the network.
    patiently(lab.attempt("", script));
    patiently(lab.sh(script));
    let [first, second] = side_by_side(&lab, "", "stat -c %i ~/.gradle/caches");
    assert_ne!(
        first.text(),
        second.text(),
        "Gradles in two attempts cannot hand over a lock"
    );
}

#[test]
fn java_keeps_a_ca_that_only_it_trusts_while_another_host_is_inspected() {
    let lab = lab_with_mirror();
    maven_project(&lab, "https://dl.test");
    import_into_java(&lab);
    lab.write_system(lab::CA_BUNDLE, "");
    let script = "mvn -B validate | grep BUILD";
    as_outside(
        &lab,
        "--preset maven --allow 'GET api.test'",
        script,
        "BUILD SUCCESS",
    )
    .says("JAVA_TOOL_OPTIONS");
}
