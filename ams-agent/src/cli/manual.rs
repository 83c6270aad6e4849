//! The man page.

/// One page, with each command's options in a section of its own.
pub fn render(ams: clap::Command, page: &mut Vec<u8>) -> std::io::Result<()> {
    let mut ams = ams.disable_help_subcommand(true);
    ams.build();
    let top = clap_mangen::Man::new(ams.clone());
    top.render_title(page)?;
    top.render_name_section(page)?;
    top.render_synopsis_section(page)?;
    let mut pending: Vec<_> = ams.get_subcommands().collect();
    while !pending.is_empty() {
        let command = pending.remove(0);
        pending.splice(0..0, command.get_subcommands());
        if command.is_hide_set() || command.has_subcommands() {
            continue;
        }
        let (man, mut section) = (clap_mangen::Man::new(command.clone()), Vec::new());
        man.render_synopsis_section(&mut section)?;
        man.render_description_section(&mut section)?;
        man.render_options_section(&mut section)?;
        let name = command.get_bin_name().unwrap_or_default().to_uppercase();
        let body = String::from_utf8_lossy(&section);
        // Each section repeats the two lines that define an apostrophe.
        let lines = body
            .lines()
            .filter(|line| !line.contains(".ds Aq"))
            .map(|line| if line.starts_with(".SH") { ".PP" } else { line });
        page.extend(format!(".SH \"{name}\"\n{}\n", lines.collect::<Vec<_>>().join("\n")).bytes());
    }
    Ok(())
}
