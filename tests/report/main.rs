//! `ams report`, read as a reviewer would: in a real browser.

mod browser;
mod endings;
mod hostile;
mod large;
mod markdown;
mod presets;
mod typical;

fn evidence(lab: &lab::Lab, id: &str) -> std::path::PathBuf {
    let (run, _) = id.rsplit_once("-a").unwrap();
    lab.state().join("artifacts").join(run).join(id)
}
