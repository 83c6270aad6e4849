//! A command on a real pseudo-terminal, and what its user would see.

use std::fmt;

use crate::wait::wait_for;
use crate::{Lab, Output, Running};

const ON_TERMINAL: &str = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(['sh', '-c', sys.argv[1]])))";

/// With its columns and rows.
pub struct Terminal(Running, (usize, usize));

impl Lab {
    /// Starts a shell's command line there.
    pub fn on_terminal(&self, line: &str) -> Terminal {
        self.on_terminal_of((120, 40), line)
    }

    pub fn on_terminal_of(&self, size @ (columns, rows): (usize, usize), line: &str) -> Terminal {
        let script = format!("stty rows {rows} cols {columns}; exec {line}");
        let python = self
            .cmd("/usr/bin/python3")
            .args(["-ISc", ON_TERMINAL, &script]);
        Terminal(python.env("TERM", "xterm-256color").spawn(), size)
    }
}

impl Terminal {
    pub fn screen(&self) -> String {
        let mut terminal = avt::Terminal::new(self.1.0, self.1.1).unwrap();
        terminal.feed(&*self.0.stdout());
        terminal.screen().text().join("\n")
    }

    /// Waits until the screen holds one of `texts`, and returns it.
    #[track_caller]
    pub fn wait_for(&self, texts: &[&str]) -> String {
        wait_for(&format!("one of {texts:?}"), || {
            let screen = self.screen();
            match texts.iter().any(|text| screen.contains(text)) {
                true => Ok(screen),
                false => Err(screen),
            }
        })
    }

    /// A program takes keys that come together for a paste, so Enter waits for their echo.
    #[track_caller]
    pub fn enter(&mut self, line: &str) {
        self.0.send(line);
        self.wait_for(&[line]);
        std::thread::sleep(std::time::Duration::from_millis(500));
        self.0.send("\r");
    }

    pub fn press(&mut self, keys: &str) {
        self.0.send(keys);
    }

    /// Every byte that has been sent to it.
    pub fn drawn(&self) -> String {
        self.0.stdout()
    }

    /// Its `stdout` is all that was drawn.
    #[track_caller]
    pub fn wait(mut self) -> Output {
        wait_for("the end", || match self.0.is_alive() {
            true => Err(self.screen()),
            false => Ok(()),
        });
        self.0.wait()
    }
}

impl fmt::Display for Terminal {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.screen())
    }
}
