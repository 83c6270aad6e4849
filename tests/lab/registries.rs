//! Package registries: npm at `npm.test`, and Python's at `pypi.test` with its files on
//! `files.pypi.test`.

use serde_json::json;

use crate::{Lab, Side};

impl Lab {
    /// Publishes version 1.0.0 of `name`, whose module exports its name, at `https://npm.test/`.
    pub fn npm_package(&self, name: &str) {
        self.npm_package_with(
            name,
            &[("index.js", &format!("module.exports = {name:?};\n"))],
        );
    }

    pub fn npm_package_with(&self, name: &str, files: &[(&str, &str)]) {
        self.web();
        let source = self.mkdir(format!("srv/npm/{name}"));
        let mut manifest = json!({"name": name, "version": "1.0.0"});
        self.write(source.join("package/package.json"), manifest.to_string());
        for (file, content) in files {
            self.write(source.join("package").join(file), content);
        }
        let tarball = format!("{name}/-/package-1.0.0.tgz");
        let tar = self.daemon(Side::Server, "tar").dir(source).arg("czf");
        let file = self.publish("npm.test", &tarball, "");
        tar.arg(&file).arg("package").run().ok();
        // Clients keep in their caches only what has a hash.
        let hash = self
            .sh(r#"openssl dgst -sha512 -binary "$0" | base64 -w0"#)
            .arg(file);
        let integrity = format!("sha512-{}", hash.run().ok().text());
        manifest["dist"] =
            json!({"tarball": format!("https://npm.test/{tarball}"), "integrity": integrity});
        let index = json!({"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}});
        self.publish("npm.test", &format!("{name}/index.json"), index.to_string());
    }

    /// Publishes a wheel of version 1.0.0 of `name`, whose module has its name in `NAME`, in the
    /// index `https://pypi.test/simple/`.
    pub fn python_package(&self, name: &str) {
        self.web();
        let source = self.mkdir(format!("srv/python/{name}"));
        let (module, info) = (format!("{name}.py"), format!("{name}-1.0.0.dist-info"));
        self.write(source.join(&module), format!("NAME = {name:?}\n"));
        for (file, content) in [
            (
                "METADATA",
                format!("Metadata-Version: 2.1\nName: {name}\nVersion: 1.0.0\n"),
            ),
            (
                "WHEEL",
                "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n".into(),
            ),
            ("RECORD", String::new()),
        ] {
            self.write(source.join(&info).join(file), content);
        }
        let wheel = format!("{name}-1.0.0-py3-none-any.whl");
        let zip = self
            .daemon(Side::Server, "python3")
            .dir(source)
            .words("-m zipfile -c");
        zip.arg(self.publish("files.pypi.test", &wheel, ""))
            .args([module, info])
            .run()
            .ok();
        let link =
            format!("<!DOCTYPE html><a href=\"https://files.pypi.test/{wheel}\">{wheel}</a>\n");
        self.publish("pypi.test", &format!("simple/{name}/index.html"), link);
    }
}
