//! Callers in containers of a real Docker engine.

use lab::{Lab, Page, Running, Side, hosts};

use crate::engine::Engine;
use crate::installs::packages;
use crate::server::ready;

/// What `your-image` adds to a base and to the image of `packaging/Dockerfile`.
const WORKER: &str = "FROM base
COPY --from=ams /usr/bin/ams /usr/bin/ams
COPY --chown=1000:1000 work /home/dev/work
RUN chown 1000:1000 /home/dev
WORKDIR /home/dev/work
";

/// A host with the static ams, the group `ams` and a running host agent.
fn host() -> (Lab, Running) {
    let lab = Lab::as_user();
    lab.web();
    lab.repo();
    lab.install(&packages().join("ams"), "ams");
    lab.sh("echo ams:x:2000: >> /etc/group").user(0).run().ok();
    let agent = ready(lab.daemon(Side::Client, "ams").arg("serve"));
    (lab, agent)
}

/// Makes `your-image`, from this machine's programs and the project's Dockerfile.
fn build_images(lab: &Lab, engine: &Engine) {
    lab.write("base/etc/passwd", "dev:x:1000:1000::/home/dev:/bin/sh\n");
    lab.write("Dockerfile", WORKER);
    lab.write("ams/Dockerfile", include_str!("../../packaging/Dockerfile"));
    let build = r#"programs="/bin/sh $(which busybox curl git getent chown)"
        cp -L --parents $programs $(ldd $programs | grep -o '/[^ ]* (' | tr -d '(' | sort -u) \
            $NODE_EXTRA_CA_CERTS base
        mkdir -m 1777 base/tmp
        tar -c --owner 0 --group 0 -C base . | docker import - base
        ln opt/bin/ams ams/ams; docker build -t ams ams
        tar -c Dockerfile work | docker build -t your-image -"#;
    engine.sh(build).run().ok();
}

/// The manual's `docker run`, with more `options`, the lab's site, and `$SCRIPT` as the command.
fn documented_line(options: &str) -> String {
    let recipe = Page::read("docs/recipes/containers.md")
        .with("docker run", &format!("docker run {options}"))
        .with("api.example.com", "api.test")
        .with("your-command", "sh -c \"$SCRIPT\"");
    recipe.steps().remove(0).command
}

#[test]
fn the_manuals_docker_run_filters_the_command_and_keeps_its_work() {
    let (lab, _agent) = host();
    let engine = Engine::start(&lab);
    build_images(&lab, &engine);
    let version = lab.ams("--version").run().ok().text();
    let packaged = engine.sh("docker run --rm ams --version");
    assert_eq!(packaged.run().ok().text(), version);

    let wire = lab.wire();
    let script = format!(
        "busybox grep -E '^(Uid|CapBnd):' /proc/self/status
        curl -fsS https://api.test/ > got && ! curl -s https://other.test/ && ! curl -s http://{}/",
        hosts::OTHER
    );
    let run = engine.sh(&documented_line("--name first"));
    let out = run.env("SCRIPT", script).run().ok();
    out.prints("Uid:\t1000\t")
        .prints("CapBnd:\t0000000000000000")
        .says("no mount namespace");
    assert_eq!(lab.hits("api.test").len(), 1);
    assert!(wire.packets_to(hosts::API) > 0);
    assert!(!lab.was_queried("other.test"));
    wire.assert_silent(&[hosts::OTHER, hosts::OTHER6]);

    // The record and the work are in the container's files.
    engine.sh("docker commit first after").run().ok();
    let after = |line: &str| {
        let run = format!("docker run --rm --user 1000 --cap-drop ALL after {line}");
        engine.sh(&run).run().ok()
    };
    let record = &after("ams list --json").json()[0];
    assert_eq!(record["status"], "succeeded", "{record}");
    let id = record["attempt_id"].as_str().unwrap();
    after(&format!("ams show {id}")).prints("other.test");
    assert_eq!(after(&format!("git show ams/{id}:got")).text(), "api.test");
    // The refusals were ams's: without it the container has the network, and Docker's filter.
    after("curl -fsS https://other.test/").prints("other.test");
    after("busybox grep Seccomp: /proc/self/status").prints("2");
}

#[test]
fn on_a_network_of_dockers_only_the_allowed_neighbour_is_reached() {
    let (lab, _agent) = host();
    let engine = Engine::start(&lab);
    build_images(&lab, &engine);
    let neighbours = "docker network create shop
        for name in cache.test db.test; do
            docker run --detach --network shop --name $name base busybox httpd -f -vv -p 8000 -h /etc
        done
        docker exec db.test busybox hostname -i";
    let started = engine.sh(neighbours).run().ok().stdout;
    let address = started.lines().last().unwrap();
    let fetch = |host| format!("curl -fsS --retry 5 --retry-connrefused http://{host}:8000/passwd");
    let outside = format!("docker run --rm --network shop base {}", fetch("db.test"));
    engine.sh(&outside).run().ok().prints("/home/dev");

    let wire = lab.wire();
    let script = format!(
        "busybox grep nameserver /etc/resolv.conf; {} && curl -fsS https://api.test/ &&
        ! getent hosts db.test && ! curl -s http://{address}:8000/ && ! curl -s https://other.test/",
        fetch("cache.test")
    );
    let line = documented_line("--network shop").replace(" -- ", " --allow cache.test:8000 -- ");
    let out = engine.sh(&line).env("SCRIPT", script).run().ok();
    (out.prints("nameserver 127.0.0.11").prints("/home/dev")).prints("api.test\n");
    for name in ["cache.test", "db.test"] {
        let log = engine.sh(&format!("docker logs {name}")).run().ok();
        assert_eq!(log.stderr.matches("url:").count(), 1, "{log}");
    }
    assert!(!lab.was_queried("other.test"));
    wire.assert_silent(&[hosts::OTHER, hosts::OTHER6]);
}
