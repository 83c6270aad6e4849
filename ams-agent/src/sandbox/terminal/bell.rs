//! Gets the user's attention without garbling a program that draws on the terminal.

use std::os::fd::OwnedFd;
use std::sync::{Arc, Mutex};

use rustix::termios::{LocalModes, tcgetattr};

use super::writer::TerminalWriter;
use crate::util::sync::lock;
use crate::util::text::inert;

/// The default one has no terminal.
#[derive(Clone, Default)]
pub struct Bell(pub(super) Option<(Arc<Mutex<TerminalWriter>>, Arc<OwnedFd>)>);

impl Bell {
    /// A bell, and a notification where the terminal has those. A line is added unless the command may be drawing.
    pub fn ring(&self, words: &str) {
        let words = inert(words);
        let Some((writer, master)) = self.0.clone() else {
            return log::warn!("{words}");
        };
        if tcgetattr(master).is_ok_and(|modes| modes.local_modes.contains(LocalModes::ICANON)) {
            log::warn!("{words}");
        }
        let signal = format!("\x1b]9;ams: {words}\x1b\\\x07");
        // The terminal may be slow to take it.
        tokio::task::spawn_blocking(move || lock(&writer).insert(signal.as_bytes()));
    }
}
