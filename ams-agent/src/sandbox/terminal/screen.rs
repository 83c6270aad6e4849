//! What a detached command has drawn, kept so that whoever attaches sees it again.

use std::collections::BTreeSet;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use encoding_rs::{Decoder, UTF_8};
use memchr::memmem;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::termios::tcgetwinsize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::broadcast::{self, error::RecvError};
use tokio::task::spawn_blocking;

use super::output::SharedLog;
use crate::control::Joined;
use crate::enforcer::protocol;
use crate::store::transcript::bounded_size;
use crate::util::sync::lock;

/// A viewer that is so many writes behind gets the screen anew, and so never holds up the command.
const BACKLOG: usize = 256;
const CLEAR: &str = "\x18\x1b[?1049l\x1b[r\x1b[m\x1b[H\x1b[2J";
/// Those of the mouse, of focus and of pasting, which the model's own dump lacks.
pub const INPUT_MODES: [u16; 6] = [1000, 1002, 1003, 1004, 1006, 2004];

pub struct Screen {
    model: Mutex<Model>,
    master: Arc<OwnedFd>,
    log: SharedLog,
}

struct Model {
    terminal: avt::Terminal,
    decoder: Decoder,
    modes: BTreeSet<u16>,
    /// `None` once all is drawn.
    viewers: Option<broadcast::Sender<Bytes>>,
}

impl Screen {
    pub(super) fn new(master: Arc<OwnedFd>, log: SharedLog) -> io::Result<Arc<Self>> {
        let terminal = avt::Terminal::new(80, 24).map_err(|_| io::ErrorKind::InvalidInput)?;
        let model = Model {
            terminal,
            decoder: UTF_8.new_decoder_without_bom_handling(),
            modes: BTreeSet::new(),
            viewers: Some(broadcast::Sender::new(BACKLOG)),
        };
        let screen = Self {
            model: model.into(),
            master,
            log,
        };
        screen.follow_size();
        Ok(Arc::new(screen))
    }

    pub(super) fn draw(&self, bytes: &[u8]) {
        let (mut model, mut text) = (
            lock(&self.model),
            String::with_capacity(3 * bytes.len() + 4),
        );
        let _ = model.decoder.decode_to_string(bytes, &mut text, false);
        model.terminal.feed(&*text);
        model.note_modes(&text);
        if model
            .viewers
            .as_ref()
            .is_none_or(|viewers| viewers.send(Bytes::copy_from_slice(bytes)).is_err())
        {
            self.answer(bytes, &model.terminal);
        }
    }

    /// Programs wait for these at their start, and no terminal is there to give them.
    fn answer(&self, bytes: &[u8], terminal: &avt::Terminal) {
        let cursor = terminal.cursor();
        for (question, answer) in [
            (
                "\x1b[6n",
                format!("\x1b[{};{}R", cursor.row + 1, cursor.col + 1),
            ),
            ("\x1b[c", "\x1b[?62c".to_owned()),
        ] {
            let has_room = || {
                poll(
                    &mut [PollFd::new(&self.master, PollFlags::OUT)],
                    Some(&Timespec::default()),
                ) == Ok(1)
            };
            if memmem::find(bytes, question.as_bytes()).is_some() && has_room() {
                let _ = rustix::io::write(&self.master, answer.as_bytes());
            }
        }
    }

    /// Viewers get the rest, and then the end.
    pub fn close(&self) {
        lock(&self.model).viewers = None;
    }

    fn follow_size(&self) {
        let Ok(size) = tcgetwinsize(&self.master) else {
            return;
        };
        if let Some(log) = lock(&self.log).as_mut() {
            log.resize(size.ws_col, size.ws_row);
        }
        if let Some((columns, rows)) = bounded_size(size.ws_col, size.ws_row) {
            lock(&self.model).terminal.resize(columns, rows);
        }
    }

    /// All that draws it anew, and what is drawn from then on.
    fn redraw(&self) -> (String, Option<broadcast::Receiver<Bytes>>) {
        self.follow_size();
        let model = lock(&self.model);
        let modes = String::from_iter(model.modes.iter().map(|mode| format!("\x1b[?{mode}h")));
        // Few terminals take the short form.
        let dump = model.terminal.dump().replace('\u{9b}', "\x1b[");
        (
            [CLEAR, &modes, &dump].concat(),
            model.viewers.as_ref().map(broadcast::Sender::subscribe),
        )
    }

    /// The viewer gets the terminal's master, for its keys and its size. It sends a byte for each new size.
    pub async fn show(self: Arc<Self>, mut viewer: UnixStream) -> io::Result<()> {
        protocol::send(viewer.as_fd(), &Joined::Ready, &[self.master.as_fd()])?;
        viewer.read_u8().await?;
        loop {
            let screen = self.clone();
            let (whole, drawn) = spawn_blocking(move || screen.redraw()).await?;
            viewer.write_all(whole.as_bytes()).await?;
            let Some(mut drawn) = drawn else {
                return Ok(());
            };
            loop {
                tokio::select! {
                    resized = viewer.read_u8() => break resized.map(drop)?,
                    more = drawn.recv() => match more {
                        Ok(bytes) => viewer.write_all(&bytes).await?,
                        Err(RecvError::Lagged(_)) => break,
                        Err(RecvError::Closed) => return Ok(()),
                    },
                }
            }
        }
    }
}

impl Model {
    fn note_modes(&mut self, text: &str) {
        for rest in text.split("\x1b[?").skip(1) {
            let (numbers, end) = rest.split_at(
                rest.find(|c: char| !c.is_ascii_digit() && c != ';')
                    .unwrap_or(0),
            );
            for mode in numbers
                .split(';')
                .filter_map(|number| number.parse().ok())
                .filter(|mode| INPUT_MODES.contains(mode))
            {
                match end.chars().next() {
                    Some('h') => _ = self.modes.insert(mode),
                    Some('l') => _ = self.modes.remove(&mode),
                    _ => {}
                }
            }
        }
    }
}
